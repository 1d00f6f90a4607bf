package policies

import (
	"cmp"
	"encoding"
	"fmt"
	"maps"
	"math"
	"net/netip"
	"reflect"
	"slices"
	"time"

	"github.com/weir-relay/weir/blacklist"
)

// decode stores raw, a value from the TOML library, over what dst holds. The
// library can fill structs itself, but it ignores the case of keys, reads a
// bare number as nanoseconds, and words its errors for Go programmers.
func (s *source) decode(k key, raw any, dst reflect.Value) *fault {
	switch target := dst.Addr().Interface().(type) {
	case *netip.Prefix:
		return decodePrefix(k, raw, target)
	case *Size:
		if n, ok := raw.(int64); ok {
			*target = Size(n)
			return nil
		}
		return decodeText(k, raw, target, `a number of bytes or a size such as "64MiB"`)
	case *Duration:
		return decodeText(k, raw, target, `a duration in quotes, such as "10s"`)
	case encoding.TextUnmarshaler:
		return decodeText(k, raw, target, "a string in quotes")
	case *blacklist.Zone:
		*target = blacklist.Zone{Checks: []blacklist.Kind{blacklist.Address}, Weight: 1}
	case *DNSKey:
		*target = DNSKey{Algorithm: "hmac-sha256", Zones: slices.Clone(servedZones)}
	case *OIDCRule:
		*target = OIDCRule{Rate: 5000, TTL: Duration(time.Hour)}
	case *attribute:
		if f := checkAttributeShape(k, raw); f != nil {
			return f
		}
	}
	switch dst.Kind() {
	case reflect.Pointer:
		dst.Set(reflect.New(dst.Type().Elem()))
		return s.decode(k, raw, dst.Elem())
	case reflect.Struct, reflect.Map:
		return s.decodeTable(k, raw, dst)
	case reflect.Slice:
		return s.decodeList(k, raw, dst)
	}
	return decodeScalar(k, raw, dst)
}

func (s *source) decodeTable(k key, raw any, dst reflect.Value) *fault {
	table, ok := raw.(map[string]any)
	if !ok {
		return mismatch(k, raw, fmt.Sprintf("one table, headed [%s]", k))
	}
	for _, name := range s.inFileOrder(k, table) {
		var f *fault
		if dst.Kind() == reflect.Map {
			f = s.decodeEntry(k, name, table[name], dst)
		} else if field, ok := fieldsOf(dst.Type())[name]; ok {
			f = s.decode(k.child(name), table[name], dst.FieldByIndex(field.Index))
		} else {
			f = unknownKey(k, name, dst.Type())
		}
		if f != nil {
			return f
		}
	}
	return nil
}

// inFileOrder returns a table's keys such that its first fault is found first.
func (s *source) inFileOrder(k key, table map[string]any) []string {
	offsets := make(map[string]int, len(table))
	for name := range table {
		offsets[name] = s.offsets[k.child(name)]
	}
	return slices.SortedFunc(maps.Keys(table), func(a, b string) int {
		return cmp.Or(cmp.Compare(offsets[a], offsets[b]), cmp.Compare(a, b))
	})
}

func (s *source) decodeEntry(k key, name string, raw any, dst reflect.Value) *fault {
	if dst.IsNil() {
		dst.Set(reflect.MakeMap(dst.Type()))
	}
	entry := reflect.New(dst.Type().Elem()).Elem()
	f := s.decode(k.child(name), raw, entry)
	dst.SetMapIndex(reflect.ValueOf(name), entry)
	return f
}

func (s *source) decodeList(k key, raw any, dst reflect.Value) *fault {
	items, ok := raw.([]any)
	if !ok && isTable(dst.Type().Elem()) {
		return mismatch(k, raw, fmt.Sprintf("a list of tables, each headed [[%s]]", k))
	}
	if !ok {
		return mismatch(k, raw, "a list in square brackets")
	}
	dst.SetZero()
	dst.Grow(len(items))
	dst.SetLen(len(items))
	for i, item := range items {
		if f := s.decode(k.item(i), item, dst.Index(i)); f != nil {
			return f
		}
	}
	return nil
}

func decodeScalar(k key, raw any, dst reflect.Value) *fault {
	if x, ok := raw.(float64); ok && (math.IsNaN(x) || math.IsInf(x, 0)) {
		return mismatch(k, raw, "a finite value")
	}
	var want string
	value := reflect.ValueOf(raw)
	ok := value.Kind() == dst.Kind()
	switch dst.Kind() {
	case reflect.Bool:
		want = "true or false, without quotes"
	case reflect.String:
		want = "a string in quotes"
	case reflect.Float64:
		want, ok = "a number", ok || value.CanInt()
	case reflect.Int:
		want, ok = "a whole number", value.CanInt() && !dst.OverflowInt(value.Int())
	case reflect.Uint8:
		want, ok = "a whole number from 0 to 255", value.CanInt() && value.Int() >= 0 && value.Int() <= math.MaxUint8
	default:
		want, ok = "a number, true, false or a string in quotes", value.Kind() != reflect.Struct && value.Kind() != reflect.Slice && value.Kind() != reflect.Map
	}
	if !ok {
		return mismatch(k, raw, want)
	}
	dst.Set(value.Convert(dst.Type()))
	return nil
}

func decodeText(k key, raw any, dst encoding.TextUnmarshaler, want string) *fault {
	text, ok := raw.(string)
	if !ok {
		return mismatch(k, raw, want)
	}
	if err := dst.UnmarshalText([]byte(text)); err != nil {
		return faultf(k, "%v", err)
	}
	return nil
}

// decodePrefix reads addresses and prefixes as the allow and deny lists do.
func decodePrefix(k key, raw any, dst *netip.Prefix) *fault {
	var entry blacklist.Entry
	text, _ := raw.(string)
	err := entry.UnmarshalText([]byte(text))
	prefix, ok := entry.Prefix()
	if err != nil || !ok {
		return mismatch(k, raw, `an address, or a prefix with no bits set beyond its length, such as "10.0.0.0/8"`)
	}
	*dst = prefix
	return nil
}

// checkAttributeShape explains the likely ways to misdeclare an attribute.
func checkAttributeShape(k key, raw any) *fault {
	table, ok := raw.(map[string]any)
	if !ok {
		return mismatch(k, raw, `a declaration such as { type = "int", min = 0 }`)
	}
	for _, name := range slices.Sorted(maps.Keys(table)) {
		if _, nested := table[name].(map[string]any); nested {
			return faultf(k.child(name), `a nested attribute has a dotted name; quote the whole name, as in "geo.lat" = { type = "float" }`)
		}
	}
	if values, ok := table["values"].([]any); ok && len(values) == 0 {
		return faultf(k.child("values"), "the list is empty; name the values allowed, or remove it to allow any")
	}
	return nil
}

func mismatch(k key, raw any, want string) *fault {
	found := "a date or time"
	switch raw := raw.(type) {
	case string:
		found = fmt.Sprintf("the string %.60q", raw)
	case bool, int64:
		found = fmt.Sprint(raw)
	case float64:
		found = fmt.Sprintf("the float %v", raw)
	case []any:
		found = "a list"
	case map[string]any:
		found = "a table"
	}
	return faultf(k, "found %s; write %s", found, want)
}
