package web

import (
	"net/http"

	"github.com/plumbcd/plumb/internal/api"
	"github.com/plumbcd/plumb/internal/service"
)

const loginPath = "/login"

type loginView struct {
	*request
	Settings      *api.Settings
	Return, Error string
}

func login(x *request) (*page, error) {
	settings, err := x.Caller.Settings(x.ctx, api.Empty{})
	if err != nil {
		return nil, err
	}
	view := &loginView{request: x, Settings: settings, Return: x.Caller.Access.ReturnURL(x.Field("return_url"))}
	p := &page{template: "login", Title: "Log in", view: view}
	if !x.posted() {
		return p, nil
	}
	token, err := x.Caller.Login(x.ctx, api.Login{Username: x.Field("username"), Password: x.r.PostForm.Get("password")})
	if err != nil {
		view.Error, p.status = explain(err), service.Explain(err).Code.HTTPStatus()
		return p, nil
	}
	x.Caller.Access.SetCookie(x.w, x.r, token.Token)
	http.Redirect(x.w, x.r, view.Return, http.StatusSeeOther)
	return nil, nil
}

func showUser(x *request) (*page, error) {
	return &page{template: "user", Title: "Your account", view: x}, nil
}

func changePassword(x *request) (*page, error) {
	s := sheet{Title: "Change your password", Button: "Change password", Back: "user-info"}
	return x.ask("password", s, func() (string, error) {
		form := x.r.PostForm
		if form.Get("new") != form.Get("again") {
			return "", invalid("the two new passwords differ")
		}
		_, err := x.Caller.UpdatePassword(x.ctx, api.UpdatePassword{
			CurrentPassword: form.Get("current"), NewPassword: form.Get("new"),
		})
		return loginPath[1:], err
	})
}
