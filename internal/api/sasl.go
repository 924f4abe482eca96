package api

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// The server runs logins by itself. These answer the SASL requests that are part of none.

func (a *API) saslHandshake(c call, _ *kmsg.SASLHandshakeRequest) kmsg.Response {
	return &kmsg.SASLHandshakeResponse{ErrorCode: kafka.WireCode(a.needlessLogin(c))}
}

func (a *API) saslAuthenticate(c call, _ *kmsg.SASLAuthenticateRequest) kmsg.Response {
	err := a.needlessLogin(c)
	return &kmsg.SASLAuthenticateResponse{ErrorCode: kafka.WireCode(err), ErrorMessage: kafka.WireMessage(err)}
}

func (a *API) needlessLogin(c call) error {
	err := kafka.IllegalSASLState.Errorf("The connection has logged in already.")
	if protocol := a.Config.Protocol(c.client.Listener); !protocol.HasSASL() {
		err = kafka.IllegalSASLState.Errorf("Listener %s is %s, and has no SASL. Check the client's security.protocol.", c.client.Listener, protocol)
	}
	a.logRefusal(c, "refused a SASL request", err)
	return err
}
