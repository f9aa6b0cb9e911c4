import { Code } from "@connectrpc/connect";
import { QueryCache, QueryClient, useInfiniteQuery, useMutation, useQuery } from "@tanstack/react-query";

import { hasCode, isPassing } from "./errors";

type Key = readonly (string | number | boolean | undefined)[];

interface Options {
  /** Load again this often, in milliseconds, while the tab is visible. */
  every?: number | false;
  enabled?: boolean;
}

export const cache: QueryClient = new QueryClient({
  defaultOptions: {
    // A cluster on this machine answers while the browser believes itself offline.
    queries: { networkMode: "always", retry: (failures, error) => failures < 2 && isPassing(error) },
    mutations: { networkMode: "always" },
  },
  queryCache: new QueryCache({
    onError(error, { queryKey }) {
      // The key was revoked, or the cluster now has one: asking who we are leads to the sign-in.
      if (hasCode(error, Code.Unauthenticated) && queryKey[0] !== "caller") {
        void cache.invalidateQueries({ queryKey: ["caller"] });
      }
    },
  }),
});

export function useLoad<T>(key: Key, load: (call: { signal: AbortSignal }) => Promise<T>, options: Options = {}) {
  const { every = false, enabled = true } = options;
  return useQuery({ queryKey: key, queryFn: ({ signal }) => load({ signal }), refetchInterval: every, enabled });
}

/** A paged list, whose `data` is the items of the pages so far. */
export function usePages<Page extends { nextPageToken: string }, Item>(
  key: Key,
  load: (pageToken: string, call: { signal: AbortSignal }) => Promise<Page>,
  items: (page: Page) => Item[],
  { every = false, enabled = true }: Options = {},
) {
  return useInfiniteQuery({
    queryKey: key,
    queryFn: ({ pageParam, signal }) => load(pageParam, { signal }),
    initialPageParam: "",
    getNextPageParam: (page) => page.nextPageToken || undefined,
    select: ({ pages }) => pages.flatMap(items),
    refetchInterval: every,
    enabled,
  });
}

/** Every item of a paged list. */
export async function allPages<Page extends { nextPageToken: string }, Item>(
  load: (pageToken: string) => Promise<Page>,
  items: (page: Page) => Item[],
): Promise<Item[]> {
  const all: Item[] = [];
  let token = "";
  do {
    const page = await load(token);
    all.push(...items(page));
    token = page.nextPageToken;
  } while (token);
  return all;
}

/** A change, after which what is on the screen is loaded again. */
export function useAction<Result, Input = void>(act: (input: Input) => Promise<Result>) {
  return useMutation({ mutationFn: act, onSettled: () => void cache.invalidateQueries() });
}
