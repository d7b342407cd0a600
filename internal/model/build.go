package model

import "runtime/debug"

// Build says what the binary was built from. Its fields are empty if that was not a checkout.
type Build struct {
	Revision string // the commit, shortened
	Date     string // of that commit, in RFC 3339
}

// ThisBuild describes the running binary.
func ThisBuild() Build {
	var build Build
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, setting := range info.Settings {
			switch setting.Key {
			case "vcs.revision":
				build.Revision = setting.Value[:min(8, len(setting.Value))]
			case "vcs.time":
				build.Date = setting.Value
			}
		}
	}
	return build
}
