from django import forms
from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.core.paginator import Paginator
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST
from django_otp.plugins.otp_totp.models import TOTPDevice

from portal.accounts import sessions, totp
from portal.accounts.access import for_roles, user_of
from portal.accounts.models import ApiToken, Role, User
from portal.accounts.passwords import issue_link
from portal.audit.log import record
from portal.audit.models import Action

PEOPLE_A_PAGE = 200


class UserForm(forms.ModelForm):
    class Meta:
        model = User
        fields = ("username", "role", "hospital")


class TokenForm(forms.ModelForm):
    class Meta:
        model = ApiToken
        fields = ("name",)


@login_required
def home(request: HttpRequest) -> HttpResponse:
    user = user_of(request)
    if user.role == Role.OPERATOR:
        return redirect("hospital", user.hospital_id)
    return redirect("dashboard" if user.role == Role.ADMIN else "/cases/")


@for_roles(Role.ADMIN)
def people(request: HttpRequest) -> HttpResponse:
    form = UserForm(request.POST or None)
    if form.is_valid():
        form.instance.set_unusable_password()
        person = form.save()
        record(request, Action.CREATED, person, f"{person}, {person.role} at {person.hospital or 'the hub'}")
        return _show_link(request, person)
    context = {
        "form": form,
        "page": Paginator(User.objects.select_related("hospital"), PEOPLE_A_PAGE).get_page(
            request.GET.get("page")
        ),
        "with_two_step": set(TOTPDevice.objects.filter(confirmed=True).values_list("user", flat=True)),
    }
    return render(request, "accounts/people.html", context)


@require_POST
@for_roles(Role.ADMIN)
def password_link(request: HttpRequest, user_id: int) -> HttpResponse:
    return _show_link(request, get_object_or_404(User, id=user_id))


def _show_link(request: HttpRequest, person: User) -> HttpResponse:
    return render(request, "accounts/link.html", {"person": person, "link": issue_link(request, person)})


@require_POST
@for_roles(Role.ADMIN)
@transaction.atomic
def set_active(request: HttpRequest, user_id: int) -> HttpResponse:
    person = get_object_or_404(User, id=user_id)
    if person == request.user:
        messages.error(request, "You cannot disable your own account.")
        return redirect("people")
    person.is_active = request.POST.get("active") == "yes"
    person.save(update_fields=["is_active"])
    if not person.is_active:
        # For good: enabling the account again must not revive one that was stolen.
        person.tokens.all().delete()
        sessions.end_all(person)
    record(request, Action.CHANGED, person, f"{person} {'enabled' if person.is_active else 'disabled'}")
    return redirect("people")


@require_POST
@for_roles(Role.ADMIN)
def turn_off_two_step(request: HttpRequest, user_id: int) -> HttpResponse:
    # Turning off one's own takes a code.
    person = get_object_or_404(User.objects.exclude(id=user_of(request).id), id=user_id)
    totp.turn_off(request, person)
    messages.success(request, f"{person} now logs in without a code.")
    return redirect("people")


@login_required
def account(request: HttpRequest) -> HttpResponse:
    user, form, token = user_of(request), TokenForm(request.POST or None), None
    if form.is_valid():
        name = form.cleaned_data["name"]
        token, form = user.issue_token(name), TokenForm()
        record(request, Action.ISSUED, user, f"API token {name}")
    context = {
        "form": form,
        "new_token": token,
        "tokens": user.tokens.all(),
        "has_two_step": totp.device_of(user) is not None,
    }
    return render(request, "accounts/account.html", context)


@require_POST
@login_required
def revoke_token(request: HttpRequest, token_id: int) -> HttpResponse:
    token = get_object_or_404(user_of(request).tokens, id=token_id)
    token.delete()
    record(request, Action.REVOKED, token.user, f"API token {token}")
    messages.success(request, "The token no longer works.")
    return redirect("account")
