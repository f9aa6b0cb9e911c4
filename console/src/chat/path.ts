/** Where a thread's chat is. An id that a path would not carry unchanged goes in the query. */
export function chatPath(thread: string): string {
  return /^\w[\w-]*$/.test(thread) ? `/chat/${thread}` : `/chat?${new URLSearchParams({ thread })}`;
}
