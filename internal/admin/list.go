package admin

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"iter"
	"math"
	"net/http"
	"slices"
)

const (
	defaultPageSize = 100
	maxPageSize     = 500
	listWriteBytes  = 32 << 10
)

// listing says how to filter, order and show one kind of thing.
type listing[T any] struct {
	// identify gives the usual order, and the name that is searched and sorted by.
	identify func(T) (vhost, name string)
	describe func(T) any

	// The rest is optional.

	// tiebreak orders the items that identify does not tell apart.
	tiebreak func(a, b T) int
	// named stands in for a look at the name, for items that have none or several.
	named func(T, *nameFilter) bool
	// texts gives what else the search parameter looks at: the words that a table shows beside the name.
	texts func(T) []string
	// sortBy may return a way to get a field without describing the whole item.
	sortBy func(field string) func(T) sortKey
}

// send answers with the items that the query asks for. Only those are described, and one at a time.
func (l listing[T]) send(r *request, items iter.Seq[T]) error {
	page, badPage := r.number("page", 0, 1, math.MaxInt32)
	size, badSize := r.number("page_size", defaultPageSize, 1, maxPageSize)
	if err := cmp.Or(badPage, badSize); err != nil {
		return &failure{http.StatusBadRequest, "invalid_pagination_parameters", err.Error()}
	}
	filter, badName := newNameFilter(r.query.Get("name"), r.flag("use_regex"))
	search, badSearch := newNameFilter(r.query.Get("search"), false)
	if err := cmp.Or(badName, badSearch); err != nil {
		return err
	}
	keeps := func(item T, name string) bool { return l.isNamed(filter, item, name) && l.shows(search, item, name) }
	best := &ranking[T]{wanted: cmp.Or(page*size, math.MaxInt32), reverse: r.flag("sort_reverse"), tiebreak: l.tiebreak}
	total, kept := l.rank(best, items, keeps, l.key(r.query.Get("sort")))
	if filter != nil && filter.err != nil {
		return fmt.Errorf("name: %w", filter.err)
	}
	if page == 0 {
		l.write(r, "[", best.from(0), "]")
		return nil
	}
	skip := (page - 1) * size
	if page > 1 && skip >= kept {
		return &failure{http.StatusBadRequest, "page_out_of_range", fmt.Sprintf("there is no page %d of size %d in %d items", page, size, kept)}
	}
	rows := best.from(skip)
	l.write(r, fmt.Sprintf(`{"filtered_count":%d,"item_count":%d,"page":%d,"page_count":%d,"page_size":%d,"total_count":%d,"items":[`,
		kept, len(rows), page, (kept+size-1)/size, size, total), rows, "]}")
	return nil
}

// isNamed reports whether a filter, which may be nil, keeps an item for its name.
func (l listing[T]) isNamed(f *nameFilter, item T, name string) bool {
	switch {
	case f == nil:
		return true
	case l.named != nil:
		return l.named(item, f)
	}
	return f.keeps(name)
}

// shows is isNamed, and also looks at the item's other texts.
func (l listing[T]) shows(f *nameFilter, item T, name string) bool {
	return l.isNamed(f, item, name) || l.texts != nil && slices.ContainsFunc(l.texts(item), f.keeps)
}

// rank adds the items that a filter keeps to a ranking.
func (l listing[T]) rank(into *ranking[T], items iter.Seq[T], keeps func(item T, name string) bool, key func(item T, name string) sortKey) (total, kept int) {
	for item := range items {
		total++
		vhost, name := l.identify(item)
		if keeps(item, name) {
			kept++
			into.add(row[T]{key(item, name), vhost, name, item})
		}
	}
	return total, kept
}

func (l listing[T]) key(field string) func(item T, name string) sortKey {
	switch field {
	case "", "vhost":
		return func(T, string) sortKey { return sortKey{} }
	case "name":
		return func(_ T, name string) sortKey { return sortKey{text: name} }
	}
	if l.sortBy != nil {
		if key := l.sortBy(field); key != nil {
			return func(item T, _ string) sortKey { return key(item) }
		}
	}
	return func(item T, _ string) sortKey { return keyAt(l.describe(item), field) }
}

func (l listing[T]) write(r *request, opening string, rows []row[T], closing string) {
	r.begin(http.StatusOK)
	out := bytes.NewBufferString(opening)
	encoder := json.NewEncoder(out)
	for i := range rows {
		if i > 0 {
			out.WriteByte(',')
		}
		err := encoder.Encode(r.columns.pick(l.describe(rows[i].item)))
		if err == nil {
			out.Truncate(out.Len() - len("\n"))
		}
		if err == nil && out.Len() >= listWriteBytes {
			_, err = out.WriteTo(r.response)
		}
		if err != nil {
			panic(http.ErrAbortHandler) // the status has gone, so only a broken connection can say that the list is cut short
		}
	}
	out.WriteString(closing)
	_, _ = out.WriteTo(r.response) // nobody is left to tell of a failure
}

// list answers with items that are their own description.
func list[T any](r *request, items []T, identify func(T) (vhost, name string)) error {
	return listing[T]{identify: identify, describe: func(item T) any { return item }}.send(r, slices.Values(items))
}

// first answers with the first of the items that were looked for, if there is one.
func first[T any](r *request, items []T) error {
	if len(items) == 0 {
		return errNotFound
	}
	return r.reply(items[0])
}
