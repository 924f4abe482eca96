package wire

import (
	"bytes"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestHeaderOfEveryRequest(t *testing.T) {
	formatter := kmsg.NewRequestFormatter(kmsg.FormatterClientID("client"))
	for key := range int16(kmsg.MaxKey + 1) {
		request := kmsg.RequestForKey(key)
		// ControlledShutdown, which no broker serves any more, began without a client id.
		if request == nil || key == int16(kmsg.ControlledShutdown) {
			continue
		}
		for version := range request.MaxVersion() + 1 {
			request.SetVersion(version)
			var got RequestHeader
			body, err := got.Decode(formatter.AppendRequest(nil, request, 7)[SizeBytes:])
			want := RequestHeader{Key: key, Version: version, CorrelationID: 7, ClientID: "client"}
			if err != nil || got != want || !bytes.Equal(body, request.AppendTo(nil)) {
				t.Errorf("decoded %+v with body %x, %v; want %+v", got, body, err, want)
			}
		}
	}
}

func TestOddHeaders(t *testing.T) {
	const id = "\x00\x00\x00\x01"
	const metadataV1, metadataV9 = "\x00\x03\x00\x01" + id, "\x00\x03\x00\x09" + id
	for name, test := range map[string]struct {
		frame, clientID, body string
		bad                   bool
	}{
		"null client id":       {frame: metadataV1 + "\xff\xffbody", body: "body"},
		"unknown tags":         {frame: metadataV9 + "\x00\x01c\x02\x05\x01x\x06\x00body", clientID: "c", body: "body"},
		"private key":          {frame: "\x27\x10\x00\x00" + id + "\x00\x01c\x00body", clientID: "c", body: "body"},
		"future ApiVersions":   {frame: "\x00\x12\x03\xe7" + id + "\x00\x01c\xff\xff", clientID: "c"},
		"cut short":            {frame: metadataV1 + "\x00", bad: true},
		"client id overruns":   {frame: metadataV1 + "\x00\x05c", bad: true},
		"negative length":      {frame: metadataV1 + "\xff\xfebody", bad: true},
		"no tag count":         {frame: metadataV9 + "\x00\x00", bad: true},
		"tag overruns":         {frame: metadataV9 + "\x00\x00\x01\x00\x09x", bad: true},
		"four billion tags":    {frame: metadataV9 + "\x00\x00\xff\xff\xff\xff\x0f", bad: true},
		"varint above 32 bits": {frame: metadataV9 + "\x00\x00\x80\x80\x80\x80\x10", bad: true},
	} {
		header := RequestHeader{ClientID: "earlier"}
		body, err := header.Decode([]byte(test.frame))
		if (err != nil) != test.bad || !test.bad && (header.ClientID != test.clientID || string(body) != test.body) {
			t.Errorf("%s: got client %q, body %q, %v", name, header.ClientID, body, err)
		}
	}
}

func FuzzRequestHeader(f *testing.F) {
	f.Add([]byte("\x00\x03\x00\x09\x00\x00\x00\x01\x00\x01c\x01\x05\x01xbody"))
	f.Fuzz(func(t *testing.T, frame []byte) {
		var header RequestHeader
		body, err := header.Decode(frame)
		if err == nil && (!bytes.HasSuffix(frame, body) || 10+len(header.ClientID)+len(body) > len(frame)) {
			t.Fatalf("decoded %+v with body %x", header, body)
		}
	})
}
