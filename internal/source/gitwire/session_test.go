package gitwire

import (
	"bytes"
	"errors"
	"io"
	"reflect"
	"strings"
	"testing"
)

var idA, idB = strings.Repeat("a", 40), strings.Repeat("b", 40)

// packets frames each payload. The empty one is a flush.
func packets(payloads ...string) string {
	text := ""
	for _, payload := range payloads {
		if payload == "" {
			text += flush
		} else {
			text += Packet(payload)
		}
	}
	return text
}

func answering(answer string, request *string) Send {
	return func(sent []byte) (io.Reader, error) {
		*request = string(sent)
		return strings.NewReader(answer), nil
	}
}

// The tests of package source speak to git itself. This is a server with fewer features than git has.
func TestPlainServer(t *testing.T) {
	server, refs, err := Greet(strings.NewReader(packets("# service=git-upload-pack\n", "",
		idA+" HEAD\x00 multi_ack side-band\n", idA+" refs/pull/1/head\n", idB+" refs/tags/v1\n",
		idA+" refs/tags/v1^{}\n", "",
	)), []string{"HEAD", "refs/tags/"})
	want := (map[string]Ref{"HEAD": {idA, idA}, "refs/tags/v1": {idB, idA}})
	if err != nil || !reflect.DeepEqual(refs, want) {
		t.Fatalf("got %v, %v", refs, err)
	}
	var request string
	var pack bytes.Buffer
	answer := packets("ACK "+idB+" continue\n", "NAK\n", "\x02progress", "\x01PA", "\x01", "\x01CK", "")
	err = server.Fetch(answering(answer, &request), Fetch{Wants: []string{idA}, Haves: []string{idB}}, &pack)
	if want := packets("want "+idA+" multi_ack side-band\n", "", "have "+idB+"\n", "done\n"); request != want {
		t.Errorf("the request is %q", request)
	}
	if err != nil || pack.String() != "PACK" {
		t.Errorf("the pack is %q, %v", &pack, err)
	}
}

func TestFailedFetches(t *testing.T) {
	for answer, want := range map[string]error{
		packets("ERR upload-pack: not our ref " + idA): ErrNoObject,
		packets("ERR want " + idA + " not valid"):      ErrNoTip,
		packets("\x01PA", "\x03out of memory\n"):       Refusal("out of memory"),
		packets("\x01PA"):                              io.ErrUnexpectedEOF,
		"<html>":                                       ErrProtocol,
	} {
		err := Server{Stateless: true}.Fetch(answering(answer, new(string)), Fetch{Wants: []string{idA}}, io.Discard)
		if !errors.Is(err, want) {
			t.Errorf("%q gives %v; want %v", answer, err, want)
		}
	}
}

func FuzzAnswers(f *testing.F) {
	f.Add(packets("version 2\n", "fetch=shallow filter\n", ""))
	f.Add(packets(idA+" refs/tags/v1 peeled:"+idB+"\n", idA+" HEAD\x00shallow\n", "", "\x01PACK", ""))
	f.Fuzz(func(t *testing.T, answer string) {
		server, refs, _ := Greet(strings.NewReader(answer), []string{""})
		for name, ref := range refs {
			if !IsID(ref.ID) || !IsID(ref.Commit) {
				t.Errorf("%q is %+v", name, ref)
			}
		}
		_ = server.Fetch(answering(answer, new(string)), Fetch{Wants: []string{idA}}, io.Discard)
	})
}
