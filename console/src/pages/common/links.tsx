import { Link } from "wouter";

import { shortId } from "./format";

export function RunLink({ id }: { id: string }) {
  return (
    <Link className="mono" href={`/runs/${id}`} title={id}>
      {shortId(id)}
    </Link>
  );
}

export function AgentLink({ name, version }: { name: string; version: number }) {
  return (
    <Link href={`/agents/${name}?version=${version}`}>
      {name}@{version}
    </Link>
  );
}
