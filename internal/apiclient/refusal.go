package apiclient

import (
	"errors"
	"net/http"
	"strings"

	"github.com/hashicorp/consul/api"
)

// Status returns the HTTP status of the agent's answer behind err, or 0 if there was no answer.
func Status(err error) int {
	answer, _ := errors.AsType[api.StatusError](err)
	return answer.Code
}

func answerSays(err error, words string) bool {
	answer, _ := errors.AsType[api.StatusError](err)
	return strings.Contains(answer.Body, words)
}

// IsMeshOff reports whether the agent refused because connect.enabled is false.
func IsMeshOff(err error) bool { return answerSays(err, "Connect must be enabled") }

// AreACLsOff reports whether an ACL route refused because acl.enabled is false.
func AreACLsOff(err error) bool {
	return Status(err) == http.StatusUnauthorized && answerSays(err, "ACL support disabled")
}

// IsUnknownToken reports whether the token was deleted, has expired or never was.
func IsUnknownToken(err error) bool {
	return Status(err) == http.StatusForbidden && answerSays(err, "ACL not found")
}

// isFinal reports whether asking again is useless until somebody changes something.
func isFinal(err error) bool {
	status := Status(err)
	if status == http.StatusTooManyRequests {
		return false
	}
	return status >= 400 && status < 500 || IsMeshOff(err) || answerSays(err, "No path to datacenter")
}
