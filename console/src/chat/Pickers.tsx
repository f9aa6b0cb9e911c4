import { Braces } from "lucide-react";
import { useId } from "react";

import { IconButton } from "../ui/IconButton";
import type { Choices } from "./setup";

export function Pickers({ agents, agent, model, context, setup, choose }: Choices) {
  const id = useId();
  if (!agent) return null;
  const models = new Set(agents.map((it) => it.model || "default"));
  return (
    <>
      <select
        aria-label="Agent"
        value={agent.name}
        onChange={({ target }) => choose({ agent: target.value, model: "" })}
      >
        {agents.map(({ name }) => (
          <option key={name}>{name}</option>
        ))}
      </select>
      <input
        className="model"
        aria-label="Model"
        list={`${id}-models`}
        value={model}
        placeholder={agent.model || "default"}
        disabled={!agent.takesModel}
        title={agent.takesModel ? "provider/model" : "To choose a model, add `model` to the agent's `overridable`."}
        onChange={({ target }) => choose({ model: target.value })}
      />
      <datalist id={`${id}-models`}>
        {[...models].map((name) => (
          <option key={name}>{name}</option>
        ))}
      </datalist>
      <IconButton
        className={setup ? `quiet ${context.trim() && "set"}` : "danger"}
        icon={Braces}
        label={setup ? "Context" : "Context (not a JSON object)"}
        popoverTarget={`${id}-context`}
      />
      <div className="card stack context" id={`${id}-context`} popover="auto">
        <h2>Context</h2>
        <p className="muted small">A JSON object for the agent's instructions and bound arguments.</p>
        <textarea
          className="mono"
          aria-label="Context as JSON"
          aria-invalid={!setup}
          placeholder='{"customer": "c-9"}'
          value={context}
          spellCheck={false}
          onChange={({ target }) => choose({ context: target.value })}
        />
        {!setup && <p className="notice bad">This is not a JSON object.</p>}
        <button type="button" popoverTarget={`${id}-context`}>
          Done
        </button>
      </div>
    </>
  );
}
