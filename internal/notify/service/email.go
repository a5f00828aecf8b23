package service

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"mime"
	"mime/quotedprintable"
	"net"
	"net/mail"
	"net/smtp"
	"net/textproto"
	"strings"
	"time"
)

// implicitTLSPort is where a mail server expects TLS from the first byte.
const implicitTLSPort = "465"

type email struct {
	client                               *client
	Host, Port, Username, Password, From string
	HTML                                 bool
}

func (e *email) send(ctx context.Context, m Message, block struct{ Subject, Body string }) error {
	from, err := mail.ParseAddress(e.From)
	if err != nil {
		return errors.New("the service's from is no email address")
	}
	to, err := mail.ParseAddressList(m.Recipient)
	if err != nil {
		return fmt.Errorf("the recipient %q is no list of email addresses", m.Recipient)
	}
	err = e.submit(ctx, from, to, e.compose(from, to, block.Subject, cmp.Or(block.Body, m.Text)))
	if reply, ok := errors.AsType[*textproto.Error](err); err == nil || ok && reply.Code >= 500 {
		return err
	}
	return &TemporaryError{Err: err}
}

func (e *email) compose(from *mail.Address, to []*mail.Address, subject, body string) []byte {
	var names []string
	for _, address := range to {
		names = append(names, address.String())
	}
	kind := "plain"
	if e.HTML {
		kind = "html"
	}
	// One line, so that no text can add a header, and short enough for the 998 bytes that a line may have.
	subject = mime.QEncoding.Encode("utf-8", shorten(strings.Join(strings.Fields(subject), " "), 900))
	var b bytes.Buffer
	fmt.Fprintf(&b, "From: %s\r\nTo: %s\r\nSubject: %s\r\nDate: %s\r\nMessage-ID: <%s@plumb>\r\nMIME-Version: 1.0\r\n"+
		"Content-Type: text/%s; charset=utf-8\r\nContent-Transfer-Encoding: quoted-printable\r\n\r\n",
		from, strings.Join(names, ",\r\n "), strings.ReplaceAll(subject, "?= =?", "?=\r\n =?"),
		time.Now().Format(time.RFC1123Z), rand.Text(), kind)
	w := quotedprintable.NewWriter(&b)
	_, _ = w.Write([]byte(body)) // a buffer does not fail
	w.Close()
	return b.Bytes()
}

func (e *email) submit(ctx context.Context, from *mail.Address, to []*mail.Address, message []byte) error {
	raw, err := (&net.Dialer{}).DialContext(ctx, "tcp", net.JoinHostPort(e.Host, cmp.Or(e.Port, "25")))
	if err != nil {
		return err
	}
	defer raw.Close()
	defer context.AfterFunc(ctx, func() { raw.Close() })()
	conn := raw
	if e.Port == implicitTLSPort {
		conn = tls.Client(raw, e.client.tlsConfig(e.Host))
	}
	c, err := smtp.NewClient(conn, e.Host)
	if err != nil {
		return err
	}
	if err := e.logIn(c); err != nil {
		return err
	}
	err = c.Mail(from.Address)
	for i := 0; err == nil && i < len(to); i++ {
		err = c.Rcpt(to[i].Address)
	}
	if err != nil {
		return err
	}
	w, err := c.Data()
	if err != nil {
		return err
	}
	_, err = w.Write(message)
	if err = cmp.Or(err, w.Close()); err == nil {
		_ = c.Quit() // the server has taken the message
	}
	return err
}

func (e *email) logIn(c *smtp.Client) error {
	if offered, _ := c.Extension("STARTTLS"); offered && e.Port != implicitTLSPort {
		if err := c.StartTLS(e.client.tlsConfig(e.Host)); err != nil {
			return err
		}
	}
	offered, methods := c.Extension("AUTH")
	if !offered || e.Username == "" {
		return nil
	}
	plain := smtp.PlainAuth("", e.Username, e.Password, e.Host)
	switch {
	case strings.Contains(methods, "PLAIN"):
		return c.Auth(plain)
	case strings.Contains(methods, "LOGIN"):
		return c.Auth(&loginAuth{plain, []string{e.Username, e.Password}})
	}
	return c.Auth(smtp.CRAMMD5Auth(e.Username, e.Password))
}

// loginAuth is the LOGIN method, the only one with a password that Microsoft's servers offer.
type loginAuth struct {
	plain   smtp.Auth // refuses a connection without TLS
	answers []string
}

func (a *loginAuth) Start(server *smtp.ServerInfo) (string, []byte, error) {
	_, _, err := a.plain.Start(server)
	return "LOGIN", nil, err
}

func (a *loginAuth) Next(_ []byte, more bool) ([]byte, error) {
	if !more {
		return nil, nil
	}
	if len(a.answers) == 0 {
		return nil, errors.New("the mail server asks for more than a name and a password")
	}
	answer := a.answers[0]
	a.answers = a.answers[1:]
	return []byte(answer), nil
}
