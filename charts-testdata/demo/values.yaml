# Each shard is one Service.
shards: 2
