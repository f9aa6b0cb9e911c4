/** Where a thread's chat is. An id that a path would not carry unchanged goes in the query. */
export function chatPath(thread: string): string {
  return /^\w[\w-]*$/.test(thread) ? `/chat/${thread}` : `/chat?${new URLSearchParams({ thread })}`;
}

/** A random UUID. `crypto.randomUUID` is missing from a page that came over plain HTTP. */
export function newId(): string {
  const digit = (mask: number) => ((crypto.getRandomValues(new Uint8Array(1))[0] ?? 0) & mask).toString(16);
  return "xxxxxxxx-xxxx-4xxx-axxx-xxxxxxxxxxxx".replace(/x/g, () => digit(15));
}
