package telemetry

import (
	"fmt"
	"strings"
)

// syslogFacilities holds the codes of RFC 5424, section 6.2.1.
var syslogFacilities = map[string]int{
	"KERN": 0, "USER": 1, "MAIL": 2, "DAEMON": 3, "AUTH": 4, "SYSLOG": 5, "LPR": 6, "NEWS": 7,
	"UUCP": 8, "CRON": 9, "AUTHPRIV": 10, "FTP": 11,
	"LOCAL0": 16, "LOCAL1": 17, "LOCAL2": 18, "LOCAL3": 19, "LOCAL4": 20, "LOCAL5": 21, "LOCAL6": 22, "LOCAL7": 23,
}

// ParseSyslogFacility returns the code of a facility, named in any letter case.
func ParseSyslogFacility(name string) (int, error) {
	code, ok := syslogFacilities[strings.ToUpper(name)]
	if !ok {
		return 0, fmt.Errorf("%.20q is not a syslog facility: use one such as DAEMON or LOCAL0", name)
	}
	return code, nil
}
