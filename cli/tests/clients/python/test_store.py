import pytest

from stage import unique


@pytest.fixture
def root():
    return unique()


def test_an_item_is_put_replaced_and_deleted(client, root):
    store, place, key = client.store, [root, "a b"], "17"
    value = {"text": "été", "count": 3, "ratio": 0.5, "nested": {"camelCase": [None, True]}}
    store.put_item(place, key, value, ttl=60)
    item = store.get_item(place, key, refresh_ttl=True)
    assert (item["namespace"], item["key"], item["value"], type(item["value"]["count"])) == (place, key, value, int)
    store.put_item(place, key, {})
    replaced = store.get_item(place, key)
    assert (replaced["value"], replaced["created_at"]) == ({}, item["created_at"])
    store.delete_item(place, key)
    assert store.get_item(place, key) is None


def test_an_item_expires(client, root):
    client.store.put_item([root], "k", {}, ttl=0.017)
    while client.store.get_item([root], "k", refresh_ttl=False):
        pass
    assert client.store.search_items([root]) == {"items": []}


def test_search_takes_a_prefix_a_filter_and_a_query(client, root):
    client.store.put_item([root, "films"], "alien", {"stars": 5, "note": "dark and tense"})
    client.store.put_item([root, "films"], "up", {"stars": 3, "note": "bright"})
    client.store.put_item([root, "books"], "hidden", {"stars": 4, "note": "dark"}, index=False)

    def keys(*labels, **options):
        return [it["key"] for it in client.store.search_items([root, *labels], **options)["items"]]

    assert (sorted(keys()), keys("books"), keys(limit=1, offset=1)) == (
        ["alien", "hidden", "up"],
        ["hidden"],
        keys()[1:2],
    )
    assert (keys(filter={"stars": 3}), sorted(keys(filter={"stars": {"$gte": 4}}))) == (["up"], ["alien", "hidden"])
    [found] = client.store.search_items([root], query="something dark")["items"]
    assert (found["key"], found["score"] > 0) == ("alien", True)


def test_namespaces_are_listed(client, root):
    for labels in ["ax", "ay", "bx"]:
        client.store.put_item([root, *labels], "k", {})

    def listed(*prefix, **options):
        return ["".join(it[1:]) for it in client.store.list_namespaces([root, *prefix], **options)["namespaces"]]

    assert (listed(), listed("a"), listed("*", "y")) == (["ax", "ay", "bx"], ["ax", "ay"], ["ay"])
    assert (listed(suffix=["x"]), listed(max_depth=2), listed(limit=1, offset=1)) == (["ax", "bx"], ["a", "b"], ["ay"])
