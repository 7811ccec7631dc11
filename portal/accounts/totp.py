"""Two-step login with an authenticator app (RFC 6238), on django-otp's devices."""

import textwrap
from base64 import b32encode

import segno
from django import forms
from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.db import transaction
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.utils.safestring import mark_safe
from django_otp.plugins.otp_totp.models import TOTPDevice

from portal.accounts.access import user_of
from portal.accounts.models import User
from portal.audit.log import record
from portal.audit.models import Action

_NEW_KEY = "new_totp_key"


class CodeForm(forms.Form):
    code = forms.CharField(
        max_length=12,
        help_text="The six digits that your authenticator app shows now.",
        widget=forms.TextInput({"inputmode": "numeric", "autocomplete": "one-time-code"}),
    )

    def __init__(self, device: TOTPDevice, data: QueryDict | None) -> None:
        super().__init__(data)
        self.device = device

    def clean_code(self) -> str:
        code = self.cleaned_data["code"].replace(" ", "")
        # Under the write lock, so that requests sent at once can neither share a code nor skip the delay.
        with transaction.atomic():
            if self.device.pk:
                self.device.refresh_from_db()
            if not self.device.verify_is_allowed()[0]:
                raise forms.ValidationError("The wait doubles with each wrong code. Try again in a while.")
            is_right = self.device.verify_token(code)
        if not is_right:
            raise forms.ValidationError("The code is wrong or was already used.", "wrong")
        return code


def device_of(user: User) -> TOTPDevice | None:
    return TOTPDevice.objects.filter(user=user, confirmed=True).first()


def turn_off(request: HttpRequest | None, user: User) -> None:
    TOTPDevice.objects.filter(user=user).delete()
    record(request, Action.REVOKED, user, f"two-step login of {user}")


@login_required
def two_step_page(request: HttpRequest) -> HttpResponse:
    device = device_of(user_of(request))
    return _offer_to_turn_off(request, device) if device else _offer_to_turn_on(request)


def _offer_to_turn_on(request: HttpRequest) -> HttpResponse:
    user = user_of(request)
    # The key belongs to this login, so whoever opened the page at another time does not know it.
    key = request.session.setdefault(_NEW_KEY, TOTPDevice().key)
    device = TOTPDevice(user=user, key=key, confirmed=False)
    form = CodeForm(device, request.POST or None)
    device.confirmed = form.is_valid()
    # Checking a code stores the device, right or wrong.
    if device.confirmed:
        device.save()
        del request.session[_NEW_KEY]
        record(request, Action.CREATED, user, f"two-step login of {user}")
        messages.success(request, "From now on, logging in also takes a code.")
        return redirect("account")
    if device.pk:
        device.delete()
    picture = segno.make(device.config_url, micro=False).svg_inline(scale=4, light="#fff")
    context = {
        "form": form,
        "qr_code": mark_safe(picture),
        "key": " ".join(textwrap.wrap(b32encode(device.bin_key).decode(), 4)),
    }
    return render(request, "accounts/two_step.html", context)


def _offer_to_turn_off(request: HttpRequest, device: TOTPDevice) -> HttpResponse:
    form = CodeForm(device, request.POST or None)
    if form.is_valid():
        turn_off(request, user_of(request))
        messages.success(request, "Logging in no longer takes a code.")
        return redirect("account")
    return render(request, "accounts/two_step.html", {"form": form})
