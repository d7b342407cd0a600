package httpapi

import (
	"cmp"
	"time"

	"github.com/shirou/gopsutil/v4/cpu"
	"github.com/shirou/gopsutil/v4/disk"
	"github.com/shirou/gopsutil/v4/host"
	"github.com/shirou/gopsutil/v4/mem"

	"github.com/legate-mesh/legate/internal/acl"
)

// hostAnswer describes the machine. What could not be read is null, with its error listed.
type hostAnswer struct {
	Memory         *mem.VirtualMemoryStat
	CPU            []cpu.InfoStat
	Host           *host.InfoStat
	Disk           *disk.UsageStat // the one that holds the data directory
	CollectionTime int64
	Errors         []string
}

func (s Self) describeHost(r *Request) error {
	if err := r.Caller.Rights.Require(acl.Operator.Read("")); err != nil {
		return err
	}
	ctx := r.Context()
	answer := hostAnswer{CollectionTime: time.Now().UnixNano()}
	var errs [4]error
	answer.Memory, errs[0] = mem.VirtualMemoryWithContext(ctx)
	answer.CPU, errs[1] = cpu.InfoWithContext(ctx)
	answer.Host, errs[2] = host.InfoWithContext(ctx)
	answer.Disk, errs[3] = disk.UsageWithContext(ctx, cmp.Or(s.Config().DataDir, "/"))
	for _, err := range errs {
		if err != nil {
			answer.Errors = append(answer.Errors, err.Error())
		}
	}
	return r.JSON(answer)
}
