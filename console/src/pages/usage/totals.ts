import { api } from "../../api/clients";
import { allPages, useLoad } from "../../api/queries";
import type { UsageDimension, UsageTotal } from "../../gen/longrun/v1/usage_service_pb";

export const DAY = 86_400_000;

export interface Period {
  firstDay: string;
  lastDay: string;
  user: string;
}

export const dayOf = (time: number) => new Date(time).toISOString().slice(0, 10);
export const input = ({ usage }: UsageTotal) => Number(usage?.inputTokens ?? 0);
export const output = ({ usage }: UsageTotal) => Number(usage?.outputTokens ?? 0);
export const cached = ({ usage }: UsageTotal) => Number(usage?.cacheReadTokens ?? 0);
export const price = ({ usage }: UsageTotal) => usage?.cost ?? 0;
export const sum = (totals: UsageTotal[], of: (total: UsageTotal) => number) =>
  totals.reduce((all, total) => all + of(total), 0);

export function useTotals(period: Period, by: UsageDimension) {
  return useLoad(["usage", by, ...Object.values(period)], (call) =>
    allPages(
      (pageToken) => api.usage.listUsage({ ...period, by: [by], pageToken, pageSize: 1000 }, call),
      (page) => page.totals,
    ),
  );
}
