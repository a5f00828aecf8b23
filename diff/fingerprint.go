package diff

import (
	"encoding/binary"
	"hash/maphash"
	"math"
	"math/bits"

	"github.com/plumbcd/plumb/manifest"
)

// Fingerprint returns a value that changes exactly when something that a comparison could use changes. Status,
// resourceVersion, generation, a workload's revision, and the times and status entries of managedFields are left out.
// It is seeded at random, so it holds only within one process.
func Fingerprint(live manifest.Object) [16]byte { return hashFingerprint(live).bytes() }

func hashFingerprint(live manifest.Object) digest {
	meta := live.Map("metadata")
	var entries digest // the server sorts them by time
	for _, e := range meta.Maps("managedFields") {
		if e.String("subresource") == "status" {
			continue
		}
		if fields := hashMap(e.Map("fieldsV1"), "f:status"); fields != (digest{}) {
			entries = entries.plus(hashMap(e, "time", "fieldsV1").then(fields))
		}
	}
	return hashMap(live, "status", "metadata").
		then(hashMap(meta, "resourceVersion", "generation", "managedFields", "annotations")).
		then(hashMap(meta.Map("annotations"), counters...)).then(entries)
}

// A digest is two independent 64-bit hashes.
type digest [2]uint64

var seeds = [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}

func (d digest) bytes() (out [16]byte) {
	binary.LittleEndian.PutUint64(out[:], d[0])
	binary.LittleEndian.PutUint64(out[8:], d[1])
	return out
}

// plus combines digests whose order does not count.
func (d digest) plus(e digest) digest { return digest{d[0] + e[0], d[1] + e[1]} }

// then combines digests whose order counts.
func (d digest) then(e digest) digest {
	return digest{
		mix(d[0]^0x9e3779b97f4a7c15, e[0]^0xbf58476d1ce4e5b9),
		mix(d[1]^0x94d049bb133111eb, e[1]^0xd6e8feb86659fd93),
	}
}

func mix(a, b uint64) uint64 {
	high, low := bits.Mul64(a, b)
	return high ^ low
}

func hashString(s string) digest {
	return digest{maphash.String(seeds[0], s), maphash.String(seeds[1], s)}
}

func hashNumber(tag, n uint64) digest {
	return digest{maphash.Comparable(seeds[0], [2]uint64{tag, n}), maphash.Comparable(seeds[1], [2]uint64{tag, n})}
}

var mapTag, listTag = hashNumber(0, 0), hashNumber(1, 0)

func hashValue(value any) digest {
	switch value := value.(type) {
	case string:
		return hashString(value)
	case map[string]any:
		return mapTag.plus(hashMap(value))
	case []any:
		sum := listTag
		for _, item := range value {
			sum = sum.then(hashValue(item))
		}
		return sum
	case int64:
		return hashNumber(2, uint64(value)) //nolint:gosec // only the bits count
	case float64:
		return hashNumber(3, math.Float64bits(value))
	case bool:
		if value {
			return hashNumber(4, 1)
		}
		return hashNumber(4, 0)
	}
	return hashNumber(5, 0)
}

func hashMap(fields map[string]any, except ...string) (sum digest) {
	if len(fields) == 0 {
		return sum
	}
next:
	for name, value := range fields {
		for _, skipped := range except {
			if name == skipped {
				continue next
			}
		}
		sum = sum.plus(hashString(name).then(hashValue(value)))
	}
	return sum
}
