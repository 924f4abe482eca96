package api

import "slices"

// each gives a result for every item.
func each[Item, Result any](items []Item, result func(Item) Result) []Result {
	results := make([]Result, len(items))
	for i, item := range items {
		results[i] = result(item)
	}
	return results
}

// sift takes the items that check refuses out of a list, and gives a result for each.
func sift[Item, Result any](items *[]Item, check func(Item) error, refuse func(Item, error) Result) (refused []Result) {
	*items = slices.DeleteFunc(*items, func(item Item) bool {
		err := check(item)
		if err != nil {
			refused = append(refused, refuse(item, err))
		}
		return err != nil
	})
	return refused
}

func indexBy[Item any, Key comparable](items []Item, keyOf func(Item) Key) map[Key]Item {
	index := make(map[Key]Item, len(items))
	for _, item := range items {
		index[keyOf(item)] = item
	}
	return index
}
