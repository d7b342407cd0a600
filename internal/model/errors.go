package model

import (
	"errors"
	"fmt"
)

// ErrorKind says whose fault an error is and whether trying again can help.
// Each door maps it to a status of its own protocol.
type ErrorKind int

// The kinds of error. KindUnavailable and KindNotApplied are passing; the rest
// are final, and worth another try only once their cause has changed.
const (
	KindInternal    ErrorKind = iota // unclassified; HTTP 500
	KindInvalid                      // the request is wrong in itself; 400
	KindDisabled                     // ACLs are off; 401
	KindDenied                       // unknown token or missing right; 403
	KindNotFound                     // 404
	KindConflict                     // a compare-and-set or a lock lost its race; 409
	KindTooLarge                     // past a limit; 413
	KindRefused                      // the cluster's state forbids it; 500, as Consul's clients expect
	KindUnavailable                  // no leader or no link, and a write may have been applied; 500
	KindNotApplied                   // the same, but surely not applied, so safe to send again; 500
)

// Error is an error with a kind. Its text keeps Consul's words, which clients
// match on, and then adds the cure.
type Error struct {
	Kind ErrorKind
	err  error
}

func (e *Error) Error() string { return e.err.Error() }
func (e *Error) Unwrap() error { return e.err }

// Errorf returns an error of the given kind. It formats as fmt.Errorf does.
func Errorf(kind ErrorKind, format string, args ...any) error {
	return &Error{Kind: kind, err: fmt.Errorf(format, args...)}
}

// Invalid returns an error of KindInvalid.
func Invalid(format string, args ...any) error { return Errorf(KindInvalid, format, args...) }

// Denied returns an error of KindDenied.
func Denied(format string, args ...any) error { return Errorf(KindDenied, format, args...) }

// NotFound returns an error of KindNotFound.
func NotFound(format string, args ...any) error { return Errorf(KindNotFound, format, args...) }

// Conflict returns an error of KindConflict.
func Conflict(format string, args ...any) error { return Errorf(KindConflict, format, args...) }

// TooLarge returns an error of KindTooLarge.
func TooLarge(format string, args ...any) error { return Errorf(KindTooLarge, format, args...) }

// Refused returns an error of KindRefused.
func Refused(format string, args ...any) error { return Errorf(KindRefused, format, args...) }

// Unavailable returns an error of KindUnavailable.
func Unavailable(format string, args ...any) error { return Errorf(KindUnavailable, format, args...) }

// NotApplied returns an error of KindNotApplied.
func NotApplied(format string, args ...any) error { return Errorf(KindNotApplied, format, args...) }

// KindOf returns the kind of the outermost Error in err's chain, or KindInternal.
func KindOf(err error) ErrorKind {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Kind
	}
	return KindInternal
}

// IsPassing reports whether err should go away by itself, so that the caller
// may retry with backoff.
func IsPassing(err error) bool {
	kind := KindOf(err)
	return kind == KindUnavailable || kind == KindNotApplied
}

// Errors that several layers return.
var (
	ErrNoLeader  = NotApplied("No cluster leader: check that a majority of the servers are up and can reach each other (legate operator raft list-peers -stale)")
	ErrNoServers = NotApplied("No known Consul servers: this agent has no link to a server; check retry_join or the join token, and this agent's log")
)
