import { count } from "../../ui/format";

/** Prices have no currency. Small amounts keep three digits, so that one call does not read as free. */
export function cost(amount: number): string {
  if (!amount) return "–";
  const digits = amount < 1 ? { maximumSignificantDigits: 3 } : { minimumFractionDigits: 2, maximumFractionDigits: 2 };
  return amount.toLocaleString(undefined, digits);
}

const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

export function compact(value: number | bigint): string {
  return COMPACT.format(value);
}

export function plural(amount: number, noun: string): string {
  return `${count(amount)} ${noun}${amount === 1 ? "" : "s"}`;
}

/** With sorted keys, as those of a `Struct` come in another order each time. */
export function pretty(value: unknown): string {
  const sorted = (_: string, inner: unknown) =>
    inner && typeof inner === "object" && !Array.isArray(inner)
      ? Object.fromEntries(Object.entries(inner).sort(([a], [b]) => a.localeCompare(b)))
      : inner;
  return JSON.stringify(value ?? null, sorted, 2);
}

/** Ids begin with their time, so it is the end that tells them apart. */
export function shortId(id: string): string {
  return id.slice(-8);
}
