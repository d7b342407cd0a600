package state

// OverviewTopic covers the catalog with its checks, the members and the
// intentions: all that a summary of the cluster shows. Unlike AnyTopic, it
// sleeps through writes of keys, sessions and tokens.
var OverviewTopic = Topic{Kind: "overview"}

func overviewArea() area {
	return area{topics: map[Kind]topicRule{OverviewTopic.Kind: {index: func(v *View, _ string) uint64 {
		return max(v.Index(CatalogTopic), v.Index(ChecksTopic), v.Index(MembersTopic), v.Index(IntentionsTopic))
	}}}}
}
