package resource

import (
	"cmp"
	"fmt"
	"strings"

	accesslogv3 "github.com/envoyproxy/go-control-plane/envoy/config/accesslog/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	filev3 "github.com/envoyproxy/go-control-plane/envoy/extensions/access_loggers/file/v3"
	streamv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/access_loggers/stream/v3"
	"github.com/hashicorp/consul/api"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/legate-mesh/legate/internal/envoyconf"
)

const defaultLogFormat = `{
	"start_time": "%START_TIME%", "duration": "%DURATION%", "request_id": "%REQ(X-REQUEST-ID)%",
	"method": "%REQ(:METHOD)%", "authority": "%REQ(:AUTHORITY)%", "path": "%REQ(X-ENVOY-ORIGINAL-PATH?:PATH)%", "protocol": "%PROTOCOL%",
	"response_code": "%RESPONSE_CODE%", "response_code_details": "%RESPONSE_CODE_DETAILS%", "response_flags": "%RESPONSE_FLAGS%",
	"bytes_received": "%BYTES_RECEIVED%", "bytes_sent": "%BYTES_SENT%",
	"downstream_remote_address": "%DOWNSTREAM_REMOTE_ADDRESS%", "downstream_peer_uri_san": "%DOWNSTREAM_PEER_URI_SAN%",
	"upstream_cluster": "%UPSTREAM_CLUSTER%", "upstream_host": "%UPSTREAM_HOST%",
	"upstream_transport_failure_reason": "%UPSTREAM_TRANSPORT_FAILURE_REASON%"
}`

func accessLogs(config *api.AccessLogsConfig) ([]*accesslogv3.AccessLog, error) {
	if config == nil || !config.Enabled {
		return nil, nil
	}
	format := new(corev3.SubstitutionFormatString)
	if config.TextFormat != "" {
		line := strings.TrimSuffix(config.TextFormat, "\n") + "\n"
		format.Format = &corev3.SubstitutionFormatString_TextFormatSource{
			TextFormatSource: &corev3.DataSource{Specifier: &corev3.DataSource_InlineString{InlineString: line}},
		}
	} else {
		fields := new(structpb.Struct)
		if err := fields.UnmarshalJSON([]byte(cmp.Or(config.JSONFormat, defaultLogFormat))); err != nil {
			return nil, fmt.Errorf("JSONFormat: %w", err)
		}
		format.Format = &corev3.SubstitutionFormatString_JsonFormat{JsonFormat: fields}
	}
	var sink proto.Message
	switch config.Type {
	case api.FileLogSinkType:
		sink = &filev3.FileAccessLog{Path: config.Path, AccessLogFormat: &filev3.FileAccessLog_LogFormat{LogFormat: format}}
	case api.StdErrLogSinkType:
		sink = &streamv3.StderrAccessLog{AccessLogFormat: &streamv3.StderrAccessLog_LogFormat{LogFormat: format}}
	default:
		sink = &streamv3.StdoutAccessLog{AccessLogFormat: &streamv3.StdoutAccessLog_LogFormat{LogFormat: format}}
	}
	return []*accesslogv3.AccessLog{{Name: "access_log", ConfigType: &accesslogv3.AccessLog_TypedConfig{TypedConfig: envoyconf.Pack(sink)}}}, nil
}

// listenerLogs records the connections that no filter chain took, and so no filter logs.
func (b *builder) listenerLogs() []*accesslogv3.AccessLog {
	if len(b.accessLogs) == 0 || b.Proxy.Proxy.AccessLogs.DisableListenerLogs {
		return nil
	}
	log := proto.CloneOf(b.accessLogs[0])
	log.Filter = &accesslogv3.AccessLogFilter{FilterSpecifier: &accesslogv3.AccessLogFilter_ResponseFlagFilter{
		ResponseFlagFilter: &accesslogv3.ResponseFlagFilter{Flags: []string{"NR"}},
	}}
	return []*accesslogv3.AccessLog{log}
}
