import { UsageDimension, type UsageTotal } from "../../gen/longrun/v1/usage_service_pb";
import { count } from "../../ui/format";
import { Loaded } from "../../ui/states";
import { type Column, Table } from "../../ui/Table";
import { Segments } from "../common/controls";
import { cost } from "../common/format";
import { useAddress } from "../common/hooks";
import { Section } from "../common/layout";
import { cached, input, output, type Period, price, sum, useTotals } from "./totals";

const SPLITS = [
  { name: "", title: "Agent", by: UsageDimension.AGENT, of: (total: UsageTotal) => total.agent },
  {
    name: "version",
    title: "Version",
    by: UsageDimension.VERSION,
    of: (total: UsageTotal) => `${total.agent}@${total.agentVersion}`,
  },
  { name: "model", title: "Model", by: UsageDimension.MODEL, of: (total: UsageTotal) => total.model },
  { name: "user", title: "End user", by: UsageDimension.USER, of: (total: UsageTotal) => total.user || "(none)" },
  { name: "day", title: "Day", by: UsageDimension.DAY, of: (total: UsageTotal) => total.day },
] as const;

export function Breakdown({ period }: { period: Period }) {
  const [get, set] = useAddress();
  const split = SPLITS.find(({ name }) => name === get("by")) ?? SPLITS[0];
  const query = useTotals(period, split.by);
  const tokens = (total: UsageTotal) => input(total) + output(total);
  const all = sum(query.data ?? [], tokens);
  const columns: Column<UsageTotal>[] = [
    { title: split.title, cell: (total) => <span className="verbatim">{split.of(total)}</span> },
    {
      title: "Share of tokens",
      minor: true,
      cell: (total) => <progress aria-label="Share of tokens" value={tokens(total)} max={all} />,
    },
    { title: "Calls", numeric: true, cell: ({ calls }) => count(calls) },
    { title: "Input", numeric: true, cell: (total) => count(input(total)) },
    { title: "Cached", numeric: true, minor: true, cell: (total) => count(cached(total)) },
    { title: "Output", numeric: true, minor: true, cell: (total) => count(output(total)) },
    { title: "Cost", numeric: true, cell: (total) => cost(price(total)) },
  ];
  const sorted = (totals: UsageTotal[]) =>
    split.name === "day"
      ? totals.toReversed()
      : totals.toSorted((a, b) => price(b) - price(a) || tokens(b) - tokens(a));
  const options = SPLITS.map(({ name, title }) => [name, title] as const);
  return (
    <Section
      title="Breakdown"
      aside={<Segments label="Split by" value={split.name} options={options} onChange={(by) => set({ by })} />}
    >
      <Loaded query={query}>
        {(totals) => <Table label="Breakdown" columns={columns} rows={sorted(totals)} rowKey={split.of} />}
      </Loaded>
    </Section>
  );
}
