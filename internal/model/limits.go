package model

import "time"

// Limits on input. Past one, the answer is a quick error that names it.
const (
	MaxKVValueSize    = 512 << 10 // decoded bytes; the default of limits.kv_max_value_size
	MaxTxnOps         = 128
	MaxRequestBody    = 1 << 20 // the default of limits.txn_max_req_len too
	MaxNesting        = 64      // of JSON and HCL
	MaxFileSize       = 16 << 20
	MaxRestoreSize    = 2 << 30 // of a snapshot, unpacked; the default of limits.restore_max_size
	MaxCheckOutput    = 4 << 10 // the default of check_output_max_size
	MaxFilterLength   = 8 << 10
	MaxEventSize      = 64 << 10 // of a user event's name and payload together
	DefaultBlockTime  = 5 * time.Minute
	MaxBlockTime      = 10 * time.Minute
	HandshakeTimeout  = 10 * time.Second // also the time to send a request's headers
	DefaultHoldTime   = 7 * time.Second  // the default of performance.rpc_hold_timeout
	SubscriptionGrace = 20 * time.Second // how long a subscription outlives its last holder
	CacheHoldTime     = 10 * time.Minute // the same after a DNS or ?cached read
)
