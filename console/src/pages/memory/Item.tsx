import { api } from "../../api/clients";
import { useMay } from "../../app/caller";
import { AccessRole } from "../../gen/longrun/v1/access_service_pb";
import type { Memory } from "../../gen/longrun/v1/memory_service_pb";
import { Code } from "../../ui/Code";
import { Time } from "../../ui/Time";
import { Confirm } from "../common/controls";
import { pretty } from "../common/format";

export function Item({ item }: { item: Memory }) {
  const may = useMay(AccessRole.RUNNER);
  const { user, namespace, key, value = {} } = item;
  const text = Object.keys(value).length === 1 && value.text;
  return (
    <article className="card stack section" aria-label={key}>
      <header className="row">
        <div className="grow verbatim">
          <span className="muted">{namespace.join(" / ")} / </span>
          <strong>{key}</strong>
          <div className="muted small">
            Updated <Time at={item.updateTime} />
            {item.expireTime && (
              <>
                , expires <Time at={item.expireTime} />
              </>
            )}
          </div>
        </div>
        {may && (
          <Confirm action="Forget" act={() => api.memory.deleteMemory({ user, namespace, key })}>
            The item {key} is deleted. Threads that have recalled it still hold their copy.
          </Confirm>
        )}
      </header>
      {typeof text === "string" ? <p className="verbatim">{text}</p> : <Code language="json" text={pretty(value)} />}
    </article>
  );
}
