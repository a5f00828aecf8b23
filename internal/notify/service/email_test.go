package service

import (
	"crypto/tls"
	"errors"
	"io"
	"mime"
	"mime/quotedprintable"
	"net"
	"net/http/httptest"
	"net/mail"
	"net/textproto"
	"strings"
	"testing"
)

// mailServer serves one connection, and then gives the commands and the message that it got.
func mailServer(t *testing.T, authMethod, answerToRecipient string) (port string, session <-chan [2]string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	certified := httptest.NewTLSServer(nil)
	t.Cleanup(func() { listener.Close(); certified.Close() })
	done := make(chan [2]string, 1)
	go func() {
		var commands []string
		var message []byte
		defer func() { done <- [2]string{strings.Join(commands, "|"), string(message)} }()
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		defer conn.Close()
		text := textproto.NewConn(conn)
		answers := map[string]string{
			"EHLO": "250-hello\r\n250-STARTTLS\r\n250 AUTH " + authMethod, "STARTTLS": "220 go",
			"RCPT": answerToRecipient,
			"AUTH": map[string]string{"PLAIN": "235 ok", "LOGIN": "334 VXNlcg=="}[authMethod],
			"bWU=": "334 UGFzcw==", "cHc=": "235 ok", "MAIL": "250 ok", "DATA": "354 go", "QUIT": "221 bye",
		}
		for err = text.PrintfLine("220 ready"); err == nil; {
			var line string
			if line, err = text.ReadLine(); err != nil {
				return
			}
			verb, _, _ := strings.Cut(line, " ")
			if verb != "EHLO" {
				commands = append(commands, line)
			}
			switch err = text.PrintfLine("%s", answers[verb]); verb {
			case "STARTTLS":
				text = textproto.NewConn(tls.Server(conn, certified.TLS))
			case "DATA":
				message, _ = text.ReadDotBytes()
				err = text.PrintfLine("250 ok")
			}
		}
	}()
	_, port, _ = net.SplitHostPort(listener.Addr().String())
	return port, done
}

func sendMail(t *testing.T, port string, m Message) error {
	send, err := New("email", object{"host": "127.0.0.1", "port": port, "from": "CD <cd@shop.example>",
		"username": "me", "password": "pw", "insecure_skip_verify": true}, nil)
	if err != nil {
		t.Fatal(err)
	}
	return send(t.Context(), m)
}

func TestEmail(t *testing.T) {
	for method, login := range map[string]string{"PLAIN": "AUTH PLAIN AG1lAHB3", "LOGIN": "AUTH LOGIN|bWU=|cHc="} {
		port, session := mailServer(t, method, "250 ok")
		err := sendMail(t, port, Message{"a@shop.example, b@shop.example", "café\n.\nend\n",
			object{"subject": "café\r\nBcc: c@shop.example"}})
		if err != nil {
			t.Fatal(err)
		}
		got := <-session
		if want := "STARTTLS|" + login + "|MAIL FROM:<cd@shop.example>|RCPT TO:<a@shop.example>|" +
			"RCPT TO:<b@shop.example>|DATA|QUIT"; got[0] != want {
			t.Errorf("got %s", got[0])
		}
		message, err := mail.ReadMessage(strings.NewReader(got[1]))
		if err != nil {
			t.Fatal(err)
		}
		subject, _ := new(mime.WordDecoder).DecodeHeader(message.Header.Get("Subject"))
		body, _ := io.ReadAll(quotedprintable.NewReader(message.Body))
		if subject != "café Bcc: c@shop.example" || message.Header.Get("Bcc") != "" ||
			string(body) != "café\n.\nend\n" {
			t.Errorf("got %s", got[1])
		}
	}
}

func TestOnlyAPassingRefusalOfMailIsRetried(t *testing.T) {
	for answer, want := range map[string]bool{"450 later": true, "550 nobody": false} {
		port, _ := mailServer(t, "PLAIN", answer)
		err := sendMail(t, port, Message{Recipient: "a@shop.example"})
		if _, temporary := errors.AsType[*TemporaryError](err); err == nil || temporary != want {
			t.Errorf("%s: got %#v", answer, err)
		}
	}
}
