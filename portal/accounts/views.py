from django import forms
from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.contrib.auth.tokens import default_token_generator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.utils.http import urlsafe_base64_encode
from django.views.decorators.http import require_POST

from portal.accounts.access import for_roles, user_of
from portal.accounts.models import ApiToken, Role, User
from portal.web.addresses import portal_address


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
        return _show_link(request, form.save())
    return render(
        request, "accounts/people.html", {"form": form, "people": User.objects.select_related("hospital")}
    )


@require_POST
@for_roles(Role.ADMIN)
def password_link(request: HttpRequest, user_id: int) -> HttpResponse:
    return _show_link(request, get_object_or_404(User, id=user_id))


def _show_link(request: HttpRequest, person: User) -> HttpResponse:
    arguments = [urlsafe_base64_encode(str(person.pk).encode()), default_token_generator.make_token(person)]
    link = portal_address(request) + reverse("set-password", args=arguments)
    return render(request, "accounts/link.html", {"person": person, "link": link})


@require_POST
@for_roles(Role.ADMIN)
def set_active(request: HttpRequest, user_id: int) -> HttpResponse:
    person = get_object_or_404(User, id=user_id)
    if person == request.user:
        messages.error(request, "You cannot disable your own account.")
    else:
        person.is_active = request.POST.get("active") == "yes"
        person.save(update_fields=["is_active"])
    return redirect("people")


@login_required
def account(request: HttpRequest) -> HttpResponse:
    user, form, token = user_of(request), TokenForm(request.POST or None), None
    if form.is_valid():
        token, form = user.issue_token(form.cleaned_data["name"]), TokenForm()
    return render(
        request, "accounts/account.html", {"form": form, "new_token": token, "tokens": user.tokens.all()}
    )


@require_POST
@login_required
def revoke_token(request: HttpRequest, token_id: int) -> HttpResponse:
    get_object_or_404(user_of(request).tokens, id=token_id).delete()
    messages.success(request, "The token no longer works.")
    return redirect("account")
