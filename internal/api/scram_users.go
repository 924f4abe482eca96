package api

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/auth"
	"github.com/tidemark-broker/tidemark/internal/controller"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/metadata"
)

func (a *API) alterScramUsers(c call, request *kmsg.AlterUserSCRAMCredentialsRequest) kmsg.Response {
	return forwardUntimed(a, c, request, controller.RefuseAlterScramUsers)
}

// describeScramUsers describes all users if none is named.
func (a *API) describeScramUsers(c call, request *kmsg.DescribeUserSCRAMCredentialsRequest) kmsg.Response {
	credentials := a.imageFor(c).ScramCredentials()
	var names []string
	mentions := map[string]int{}
	for _, user := range request.Users {
		names = append(names, user.Name)
		mentions[user.Name]++
	}
	if len(request.Users) == 0 {
		for key := range credentials.All() {
			names = append(names, key.User)
		}
	}
	slices.Sort(names)

	response := kmsg.NewPtrDescribeUserSCRAMCredentialsResponse()
	for _, name := range slices.Compact(names) {
		result := kmsg.DescribeUserSCRAMCredentialsResponseResult{User: name}
		for mechanism := auth.Scram(1); mechanism.IsKnown(); mechanism++ {
			if stored, found := credentials.Get(metadata.ScramKey{User: name, Mechanism: int8(mechanism)}); found {
				result.CredentialInfos = append(result.CredentialInfos,
					kmsg.DescribeUserSCRAMCredentialsResponseResultCredentialInfo{Mechanism: stored.Mechanism, Iterations: stored.Iterations})
			}
		}
		var err error
		if mentions[name] > 1 {
			result.CredentialInfos, err = nil, kafka.DuplicateResource.Errorf("The request names this user more than once.")
		} else if len(result.CredentialInfos) == 0 {
			err = kafka.ResourceNotFound.Errorf("The user has no SCRAM credential.")
		}
		result.ErrorCode, result.ErrorMessage = kafka.WireCode(err), kafka.WireMessage(err)
		response.Results = append(response.Results, result)
	}
	return response
}
