import { useSyncExternalStore } from "react";

function onVisibility(listener: () => void) {
  document.addEventListener("visibilitychange", listener);
  return () => document.removeEventListener("visibilitychange", listener);
}

/** Over HTTP/1.1 a browser has six connections for all its tabs, so a hidden one must let go of its stream. */
export function useVisible(): boolean {
  return useSyncExternalStore(onVisibility, () => !document.hidden);
}
