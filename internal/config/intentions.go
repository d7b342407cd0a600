package config

// IntentionsAllowByDefault reports whether a connection to which no intention applies is allowed.
func (c *Config) IntentionsAllowByDefault() bool {
	if c.DefaultIntentionPolicy != "" {
		return c.DefaultIntentionPolicy == "allow"
	}
	return !c.ACL.Enabled || c.ACL.DefaultPolicy == "allow"
}
