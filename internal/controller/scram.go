package controller

import (
	"bytes"
	"math"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/auth"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/metadata"
)

// maxSaltBytes keeps a login's challenge small.
const maxSaltBytes = 1 << 10

// ScramRecord is the record that stores a user's credential.
func ScramRecord(user auth.ScramUser) *metadata.ScramCredential {
	return &metadata.ScramCredential{
		ScramKey: metadata.ScramKey{User: user.Name, Mechanism: int8(user.Mechanism)},
		Salt:     bytes.Clone(user.Salt), StoredKey: user.StoredKey, ServerKey: user.ServerKey, Iterations: user.Iterations,
	}
}

// RefuseAlterScramUsers answers every user of a request with err.
func RefuseAlterScramUsers(r *kmsg.AlterUserSCRAMCredentialsRequest, err error) *kmsg.AlterUserSCRAMCredentialsResponse {
	return answerAlterScramUsers(r, func(string) error { return err })
}

// answerAlterScramUsers gives each user one result.
func answerAlterScramUsers(r *kmsg.AlterUserSCRAMCredentialsRequest, verdict func(user string) error) *kmsg.AlterUserSCRAMCredentialsResponse {
	response, answered := &kmsg.AlterUserSCRAMCredentialsResponse{Version: r.Version}, map[string]bool{}
	for _, user := range scramUsersOf(r) {
		if err := verdict(user); !answered[user] {
			answered[user] = true
			response.Results = append(response.Results,
				kmsg.AlterUserSCRAMCredentialsResponseResult{User: user, ErrorCode: kafka.WireCode(err), ErrorMessage: kafka.WireMessage(err)})
		}
	}
	return response
}

func scramUsersOf(r *kmsg.AlterUserSCRAMCredentialsRequest) (users []string) {
	for _, deletion := range r.Deletions {
		users = append(users, deletion.Name)
	}
	for _, upsertion := range r.Upsertions {
		users = append(users, upsertion.Name)
	}
	return users
}

// alterScramUsers changes one credential of a user at most, as Kafka does.
func (c *Controller) alterScramUsers(d *draft, r *kmsg.AlterUserSCRAMCredentialsRequest) kmsg.Response {
	users := scramUsersOf(r)
	if len(users) > maxPerRequest {
		return RefuseAlterScramUsers(r, kafka.PolicyViolation.Errorf("One request may change %d users, and this one has %d.", maxPerRequest, len(users)))
	}
	mentions, verdicts := map[string]int{}, map[string]error{}
	for _, user := range users {
		mentions[user]++
	}
	var records []metadata.Record
	decide := func(key metadata.ScramKey, objection error, record metadata.Record) {
		switch {
		case mentions[key.User] > 1:
			objection = kafka.DuplicateResource.Errorf("A request may change only one credential of a user.")
		case key.User == "" || len(key.User) > math.MaxInt16:
			objection = kafka.UnacceptableCredential.Errorf("A user's name must have 1 to %d bytes.", math.MaxInt16)
		case !auth.Scram(key.Mechanism).IsKnown():
			objection = kafka.UnsupportedSASLMechanism.Errorf("SCRAM mechanism %d is unknown.", key.Mechanism)
		}
		if verdicts[key.User] = objection; objection == nil {
			records = append(records, record)
		}
	}
	for _, deletion := range r.Deletions {
		key := metadata.ScramKey{User: deletion.Name, Mechanism: deletion.Mechanism}
		var objection error
		if _, found := d.image.ScramCredentials().Get(key); !found {
			objection = kafka.ResourceNotFound.Errorf("The user has no credential for this mechanism.")
		}
		decide(key, objection, &metadata.DeleteScramCredential{ScramKey: key})
	}
	for _, u := range r.Upsertions {
		mechanism := auth.Scram(u.Mechanism)
		record := ScramRecord(auth.ScramUser{Name: u.Name, Mechanism: mechanism, Credential: mechanism.Credential(u.Salt, u.SaltedPassword, u.Iterations)})
		decide(record.ScramKey, checkCredential(u), record)
	}
	if err := c.write(d, records...); err != nil {
		return RefuseAlterScramUsers(r, err)
	}
	return answerAlterScramUsers(r, func(user string) error { return verdicts[user] })
}

func checkCredential(u kmsg.AlterUserSCRAMCredentialsRequestUpsertion) error {
	switch {
	case u.Iterations < auth.MinScramIterations || u.Iterations > auth.MaxScramIterations:
		return kafka.UnacceptableCredential.Errorf("The iterations must be from %d to %d.", auth.MinScramIterations, auth.MaxScramIterations)
	case len(u.Salt) == 0 || len(u.Salt) > maxSaltBytes || len(u.SaltedPassword) == 0:
		return kafka.UnacceptableCredential.Errorf("A credential needs a salted password, and a salt of 1 to %d bytes.", maxSaltBytes)
	}
	return nil
}
