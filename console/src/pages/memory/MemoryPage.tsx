import { Brain, SearchX } from "lucide-react";

import { api } from "../../api/clients";
import { useLoad, usePages } from "../../api/queries";
import { useCaller } from "../../app/caller";
import { Page } from "../../ui/Page";
import { Empty, Loaded, More } from "../../ui/states";
import { Select, TextFilter } from "../common/controls";
import { useAddress } from "../common/hooks";
import { Item } from "./Item";

/** A label may hold a slash, so the address has them encoded. */
const pathOf = (labels: string[]) =>
  labels.map((label) => label.replaceAll("%", "%25").replaceAll("/", "%2F")).join("/");
const labelsOf = (path: string) =>
  path ? path.split("/").map((label) => label.replaceAll("%2F", "/").replaceAll("%25", "%")) : [];

export function MemoryPage() {
  const [get, set] = useAddress();
  const self = useCaller().data?.user;
  const user = self || get("user");
  const [query, namespace] = [get("query"), get("namespace")];
  const namespaces = useLoad(["namespaces", user], (call) =>
    api.memory.listMemoryNamespaces({ user, pageSize: 1000 }, call),
  );
  const items = usePages(
    ["memories", user, namespace, query],
    (pageToken, call) =>
      api.memory.searchMemories({ user, query, namespacePrefix: labelsOf(namespace), pageToken }, call),
    (page) => page.memories,
  );
  const options = namespaces.data?.namespaces.map(({ labels }) => [pathOf(labels), labels.join(" / ")] as const) ?? [];
  const empty =
    query || namespace ? (
      <Empty icon={SearchX} title="No item matches">
        Search compares words, not meanings.
      </Empty>
    ) : (
      <Empty icon={Brain} title={user ? `Nothing is remembered for ${user}` : "The tenant has no items of its own"}>
        Agents with the <code>memory</code> plugin keep them. {!self && "Name an end user to see theirs."}
      </Empty>
    );
  return (
    <Page title="Memory" about={`What outlasts a thread, for ${user || "the tenant itself"}.`}>
      <search className="filters">
        {!self && (
          <TextFilter
            label="End user"
            placeholder="None"
            value={user}
            onChange={(name) => set({ user: name, namespace: "" })}
          />
        )}
        <Select
          label="Namespace"
          value={namespace}
          options={[["", "All"], ...options]}
          onChange={(path) => set({ namespace: path })}
        />
        <TextFilter label="Search" value={query} onChange={(text) => set({ query: text })} />
      </search>
      <Loaded query={items}>
        {(found) =>
          found.length === 0 ? (
            empty
          ) : (
            <div className="stack">
              {found.map((item) => (
                <Item key={pathOf([item.user, ...item.namespace, item.key])} item={item} />
              ))}
            </div>
          )
        }
      </Loaded>
      <More query={items} />
    </Page>
  );
}
