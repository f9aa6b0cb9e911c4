import type { Timestamp } from "@bufbuild/protobuf/wkt";
import type { ComponentProps } from "react";

import { Badge } from "../../ui/Badge";
import { More } from "../../ui/states";
import { Time } from "../../ui/Time";
import { Section } from "./layout";

interface Props {
  query: ComponentProps<typeof More>["query"] & {
    data?: { version: number; labels?: string[]; createTime?: Timestamp }[];
  };
  current: number;
  choose: (version: string) => void;
}

export function Versions({ query, current, choose }: Props) {
  if (!query.data) return null;
  return (
    <Section title="Versions">
      <div className="card picker">
        {query.data.map(({ version, labels, createTime }) => (
          <button key={version} aria-current={version === current} onClick={() => choose(String(version))}>
            <span className="row grow">
              Version {version}
              {labels?.map((label) => (
                <Badge key={label} tone="info">
                  {label}
                </Badge>
              ))}
            </span>
            <span className="muted small">
              <Time at={createTime} />
            </span>
          </button>
        ))}
      </div>
      <More query={query} />
    </Section>
  );
}
