import { timestampMs } from "@bufbuild/protobuf/wkt";

import { useLoad } from "../../api/queries";
import { count, duration } from "../../ui/format";
import { Loaded } from "../../ui/states";
import { Chart, type Series } from "../charts/Chart";
import { Segments } from "../common/controls";
import { useAddress } from "../common/hooks";
import { Section } from "../common/layout";
import { type Sample, sample } from "./sample";
import { type Bucket, bucketsOf, percentile } from "./series";

const MINUTE = 60_000;
const RANGES = [
  { name: "", title: "15 min", width: MINUTE / 2, buckets: 30, unit: "30 s" },
  { name: "1h", title: "1 h", width: 2 * MINUTE, buckets: 30, unit: "2 min" },
  { name: "24h", title: "24 h", width: 60 * MINUTE, buckets: 24, unit: "hour" },
] as const;

type Range = (typeof RANGES)[number];

export function Activity() {
  const [get, set] = useAddress();
  const range = RANGES.find(({ name }) => name === get("range")) ?? RANGES[0];
  const recent = useLoad(
    ["activity", range.name],
    (call) => sample([], Date.now() - range.width * range.buckets, call),
    { every: 15_000 },
  );
  const options = RANGES.map(({ name, title }) => [name, title] as const);
  return (
    <Section
      title="Activity"
      aside={<Segments label="Range" value={range.name} options={options} onChange={(name) => set({ range: name })} />}
    >
      <Loaded query={recent}>{(data) => <Charts {...data} range={range} now={recent.dataUpdatedAt} />}</Loaded>
    </Section>
  );
}

function Charts({ runs, isCut, range, now }: Sample & { range: Range; now: number }) {
  const buckets = bucketsOf(runs, now, range.width, range.buckets);
  const clock = (time: number) =>
    new Date(time).toLocaleTimeString(undefined, { timeStyle: range.width < MINUTE ? "medium" : "short" });
  const labels = buckets.map(({ start }) => clock(start));
  const spread = (of: (bucket: Bucket) => number[]): Series[] => [
    { name: "median", colour: "info", values: buckets.map((bucket) => percentile(of(bucket), 0.5)) },
    { name: "95th percentile", colour: "warn", values: buckets.map((bucket) => percentile(of(bucket), 0.95)) },
  ];
  const ended: Series[] = [
    { name: "succeeded", colour: "accent", values: buckets.map(({ succeeded }) => succeeded) },
    { name: "failed", colour: "bad", values: buckets.map(({ failed }) => failed) },
    { name: "cancelled", colour: "muted", values: buckets.map(({ cancelled }) => cancelled) },
  ];
  const oldest = runs.at(-1)?.createTime;
  return (
    <>
      {isCut && oldest && (
        <p className="notice warn">
          These are only the newest {count(runs.length)} runs, admitted since {clock(timestampMs(oldest))}. Prometheus
          has them all, from <code>/metrics</code>.
        </p>
      )}
      <div className="charts">
        <Chart
          title={`Throughput: runs ended per ${range.unit}`}
          kind="bars"
          labels={labels}
          series={ended}
          format={count}
        />
        <Chart
          title="Latency: start to end"
          kind="lines"
          labels={labels}
          series={spread(({ durations }) => durations)}
          format={duration}
        />
        <Chart
          title="Latency: admission to start"
          kind="lines"
          labels={labels}
          series={spread(({ delays }) => delays)}
          format={duration}
        />
      </div>
    </>
  );
}
