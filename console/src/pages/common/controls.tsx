import { type ReactNode, useEffect, useId, useRef, useState } from "react";

import { useAction } from "../../api/queries";
import { Problem } from "../../ui/states";

interface ChoiceProps {
  label: string;
  value: string;
  options: (readonly [value: string, title: string])[];
  onChange: (value: string) => void;
}

/** One of a few, all in view. */
export function Segments({ label, value, options, onChange }: ChoiceProps) {
  return (
    <div className="segments" role="group" aria-label={label}>
      {options.map(([option, title]) => (
        <button key={option} type="button" aria-pressed={option === value} onClick={() => onChange(option)}>
          {title}
        </button>
      ))}
    </div>
  );
}

export function Select({ label, value, options, onChange }: ChoiceProps) {
  const id = useId();
  const isListed = options.some(([option]) => option === value);
  return (
    <div className="field">
      <label htmlFor={id}>{label}</label>
      <select id={id} value={value} onChange={(event) => onChange(event.target.value)}>
        {[...options, ...(isListed ? [] : [[value, value]])].map(([option, title]) => (
          <option key={option} value={option}>
            {title}
          </option>
        ))}
      </select>
    </div>
  );
}

/** Tells of its text once typing has paused. */
export function TextFilter(props: Omit<ChoiceProps, "options"> & { placeholder?: string }) {
  const { label, value, placeholder, onChange } = props;
  const [draft, setDraft] = useState<string>();
  const timer = useRef<number>(undefined);
  useEffect(() => () => clearTimeout(timer.current), []);
  const type = (text: string) => {
    setDraft(text);
    clearTimeout(timer.current);
    timer.current = setTimeout(() => {
      onChange(text);
      setDraft(undefined);
    }, 250);
  };
  return (
    <label className="field">
      {label}
      <input
        type="search"
        autoCapitalize="none"
        value={draft ?? value}
        placeholder={placeholder}
        onChange={(event) => type(event.target.value)}
      />
    </label>
  );
}

interface ConfirmProps {
  action: string;
  /** What will happen. */
  children: ReactNode;
  act: () => Promise<unknown>;
}

/** A button for what cannot be undone, which asks first. */
export function Confirm({ action, children, act }: ConfirmProps) {
  const dialog = useRef<HTMLDialogElement>(null);
  const close = () => dialog.current?.close();
  const doing = useAction(() => act().then(close));
  return (
    <>
      <button className="danger" onClick={() => dialog.current?.showModal()}>
        {action}
      </button>
      <dialog ref={dialog} className="card confirm" aria-label={action} onClose={doing.reset}>
        <div className="stack">
          <h2>{action}?</h2>
          <p>{children}</p>
          <Problem error={doing.error} />
          <div className="row">
            <button onClick={close}>Back</button>
            <button className="danger" disabled={doing.isPending} onClick={() => doing.mutate()}>
              {action}
            </button>
          </div>
        </div>
      </dialog>
    </>
  );
}
