from stage import last_prompt, refused, say, unique


def test_an_agent_is_an_assistant_and_a_graph(client):
    chat = client.assistants.get("chat")
    assert (chat["assistant_id"], chat["graph_id"], chat["name"], chat["version"]) == ("chat", "chat", "chat", 1)
    assert (chat["description"], chat["metadata"]) == ("Repeats what it hears.", {"created_by": "system"})
    with refused(404, "nobody"):
        client.assistants.get("nobody")


def test_an_assistant_runs_its_graph_with_its_own_context(client, thread):
    config = {"configurable": {"plan": "gold"}, "tags": ["vip"]}
    made = client.assistants.create("chat", config, metadata={"tier": 1}, name="Gold desk", description="For gold")
    assert client.assistants.get(made["assistant_id"]) == made
    assert (made["graph_id"], made["name"], made["description"]) == ("chat", "Gold desk", "For gold")
    assert (made["config"], made["context"], made["metadata"]) == (config, {"plan": "gold"}, {"tier": 1})

    client.runs.wait(thread, made["assistant_id"], input=say("hi"))
    assert last_prompt()[0]["content"] == "The plan is gold."
    assert client.runs.list(thread)[0]["assistant_id"] == made["assistant_id"]
    client.runs.wait(thread, made["assistant_id"], input=say("hi"), context={"plan": "tin"})
    assert last_prompt()[0]["content"] == "The plan is tin."


def test_if_exists_decides_what_a_second_create_does(client):
    made = client.assistants.create("chat", assistant_id=unique(), name="first")
    again = {"assistant_id": made["assistant_id"], "name": "second"}
    assert client.assistants.create("chat", **again, if_exists="do_nothing") == made
    with refused(409):
        client.assistants.create("chat", **again)
    with refused(404, "nobody"):
        client.assistants.create("nobody")


def test_each_update_is_a_version_that_can_be_made_the_latest(client):
    first = client.assistants.create("chat", context={"plan": "a"}, metadata={"kept": True})
    name = first["assistant_id"]
    second = client.assistants.update(name, graph_id="lead", context={"plan": "b"}, metadata={"new": 2}, name="B")
    assert (second["version"], second["graph_id"], second["context"]) == (2, "lead", {"plan": "b"})
    assert (second["name"], second["metadata"]) == ("B", {"kept": True, "new": 2})
    assert [it["context"]["plan"] for it in client.assistants.get_versions(name)] == ["b", "a"]
    assert [it["version"] for it in client.assistants.get_versions(name, limit=1, offset=1)] == [1]
    assert [it["version"] for it in client.assistants.get_versions(name, {"new": 2})] == [2]

    third = client.assistants.set_latest(name, 1)
    assert (third["version"], third["graph_id"], third["context"]) == (3, "chat", {"plan": "a"})
    client.assistants.delete(name)
    with refused(404):
        client.assistants.get(name)


def test_search_filters_sorts_and_pages(client):
    mine = {"batch": unique()}
    for graph, name in [("chat", "Bee"), ("chat", "Ant"), ("tally", "Cat")]:
        client.assistants.create(graph, metadata=mine, name=name)

    def names(**options):
        return [it["name"] for it in client.assistants.search(metadata=mine, **options)]

    assert names(sort_by="name", sort_order="asc") == ["Ant", "Bee", "Cat"]
    assert names(sort_by="name", offset=1) == ["Bee", "Ant"]
    assert (names(graph_id="tally"), names(name="an")) == (["Cat"], ["Ant"])
    page = client.assistants.search(metadata=mine, limit=2, sort_by="name", select=["name"], response_format="object")
    assert page == {"assistants": [{"name": "Cat"}, {"name": "Bee"}], "next": "2"}
    assert client.assistants.count(metadata=mine) == 3
    assert client.assistants.count(metadata=mine, graph_id="chat", name="bee") == 1


def test_a_graph_is_drawn(client):
    def edges(name):
        drawn = client.assistants.get_graph(name)
        found = {(edge["source"], edge["target"]): edge["conditional"] for edge in drawn["edges"]}
        assert {node["id"] for node in drawn["nodes"]} == {node for edge in found for node in edge}
        return found

    loop = {("model", "tools"): True, ("model", "__end__"): True, ("tools", "model"): False}
    assert edges("chat") == {("__start__", "model"): False, **loop}
    assert edges("tally") == {("__start__", "first"): False, ("first", "second"): True, ("second", "__end__"): False}
    assert client.assistants.get_graph("tally", xray=True) == client.assistants.get_graph("tally")


def test_schemas_show_the_state_of_a_graph_and_of_its_subgraphs(client):
    schemas = client.assistants.get_schemas(client.assistants.create("tally")["assistant_id"])
    kinds = {name: it["type"] for name, it in schemas["state_schema"]["properties"].items()}
    assert (schemas["graph_id"], kinds) == ("tally", {"messages": "array", "total": "number", "trail": "array"})
    inner = client.assistants.get_subgraphs("nested", recurse=True)
    assert list(inner["inner"]["state_schema"]["properties"]) == ["messages", "trail"]
    assert client.assistants.get_subgraphs("nested", namespace="inner") == inner
    assert client.assistants.get_subgraphs("nested", namespace="other") == {}
    assert client.assistants.get_subgraphs("chat") == {}
