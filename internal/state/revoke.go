package state

// revoking names the commands after which something may be denied that was allowed before.
var revoking = map[string]bool{
	"acl.token.update": true, "acl.token.delete": true, "acl.token.end-leases": true,
	"acl.policy.put": true, "acl.policy.delete": true,
	"acl.role.put": true, "acl.role.delete": true,
	"acl.auth-method.delete": true, // with its tokens
	"intention.set":          true, "intention.delete": true,
	"entry.set": true, "entry.delete": true, // intentions are entries too
	"join-token.revoke": true, "member.prune": true,
}

// MayRevoke reports whether an encoded command may take a right away. Every
// write passes through it, so it reads only the name: in CBOR, the envelope's
// first byte is followed by one that holds the length of a text under 24 bytes.
func MayRevoke(encoded []byte) bool {
	const shortText = 0x60
	if len(encoded) < 2 {
		return false
	}
	length := int(encoded[1]) - shortText
	return length >= 0 && length < 24 && len(encoded) >= 2+length && revoking[string(encoded[2:2+length])]
}
