from django.contrib.auth import views as auth
from django.urls import path, reverse_lazy

from portal.accounts import views

_password_page = {"template_name": "accounts/password.html", "success_url": reverse_lazy("home")}

urlpatterns = [
    path("login/", auth.LoginView.as_view(template_name="accounts/login.html"), name="login"),
    path("logout/", auth.LogoutView.as_view(), name="logout"),
    path("password/", auth.PasswordChangeView.as_view(**_password_page), name="change-password"),
    path(
        "password/<uidb64>/<token>/",
        auth.PasswordResetConfirmView.as_view(**_password_page),
        name="set-password",
    ),
    path("account/", views.account, name="account"),
    path("account/tokens/<int:token_id>/revoke/", views.revoke_token, name="revoke-token"),
    path("people/", views.people, name="people"),
    path("people/<int:user_id>/link/", views.password_link, name="password-link"),
    path("people/<int:user_id>/active/", views.set_active, name="set-active"),
]
