from django.contrib.auth.views import LogoutView
from django.urls import path

from portal.accounts import login, passwords, sso, totp, views

urlpatterns = [
    path("login/", login.PasswordLogin.as_view(), name="login"),
    path("login/code/", login.code_page, name="login-code"),
    path("login/sso/", sso.start, name="start-sso"),
    path("login/sso/finish/", sso.finish, name="finish-sso"),
    path("logout/", LogoutView.as_view(), name="logout"),
    path("session/", login.session_state, name="session"),
    path("password/", passwords.ChangePassword.as_view(), name="change-password"),
    path("password/<uidb64>/<token>/", passwords.UseLink.as_view(), name="set-password"),
    path("account/", views.account, name="account"),
    path("account/two-step/", totp.two_step_page, name="two-step"),
    path("account/tokens/<int:token_id>/revoke/", views.revoke_token, name="revoke-token"),
    path("people/", views.people, name="people"),
    path("people/<int:user_id>/link/", views.password_link, name="password-link"),
    path("people/<int:user_id>/active/", views.set_active, name="set-active"),
    path("people/<int:user_id>/two-step/off/", views.turn_off_two_step, name="turn-off-two-step"),
]
