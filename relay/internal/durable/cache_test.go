package durable

import (
	"testing"
	"time"
)

func TestTheCacheForgetsBatchesThatNobodyHasReadInTime(t *testing.T) {
	var c batchCache
	began := time.Now()
	for second := range int64(100) {
		c.put(nil, cachedBatch{batch: &batch{previous: second, size: 1}, added: began.Add(time.Duration(second) * time.Second)})
	}
	if c.size != 30 || c.get(cacheKey{previous: 69}, nil).batch != nil || c.get(cacheKey{previous: 70}, nil).batch == nil {
		t.Errorf("the cache has %d batches, want the last 30", c.size)
	}
}
