import { api } from "../../api/clients";
import { allPages, useLoad } from "../../api/queries";
import type { Agent } from "../../gen/longrun/v1/agent_service_pb";
import { parseObject } from "../../ui/format";

export function useAgents() {
  return useLoad(["all agents"], (call) =>
    allPages(
      (pageToken) => api.agents.listAgents({ pageToken, pageSize: 1000 }, call),
      (page) => page.agents,
    ),
  );
}

/** The keys of an agent's file that the console shows. */
export function outline({ name, definitionJson }: Agent) {
  const file = parseObject(definitionJson) ?? {};
  const text = (value: unknown) => (typeof value === "string" ? value : "");
  return {
    name,
    description: text(file.description),
    instructions: text(file.instructions),
    model: text(file.model),
    takesModel: Array.isArray(file.overridable) && file.overridable.includes("model"),
    takesJson: file.input_schema !== undefined,
    kind: file.graph ? "graph" : text(file.profile) || "plain",
  };
}
