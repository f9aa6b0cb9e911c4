import { Coins } from "lucide-react";

import { UsageDimension, type UsageTotal } from "../../gen/longrun/v1/usage_service_pb";
import { count } from "../../ui/format";
import { Page } from "../../ui/Page";
import { Empty, Loaded } from "../../ui/states";
import { Chart } from "../charts/Chart";
import { TextFilter } from "../common/controls";
import { compact, cost } from "../common/format";
import { useAddress } from "../common/hooks";
import { Figure, Figures } from "../common/layout";
import { Breakdown } from "./Breakdown";
import { cached, DAY, dayOf, input, output, type Period, price, sum, useTotals } from "./totals";

/** The chart has a bar for each day, and shows at most the last so many. */
const CHARTED = 366;

export function UsagePage() {
  const [get, set] = useAddress();
  const now = Date.now();
  const period = {
    firstDay: get("from") || dayOf(now - 29 * DAY),
    lastDay: get("to") || dayOf(now),
    user: get("user"),
  };
  const days = useTotals(period, UsageDimension.DAY);
  const date = (label: string, key: string, value: string) => (
    <label className="field">
      {label}
      <input type="date" defaultValue={value} onChange={(event) => set({ [key]: event.target.value })} />
    </label>
  );
  return (
    <Page title="Usage" about="Model calls by day in UTC. Cost goes by the prices in longrun.yaml, in their currency.">
      <search className="filters">
        {date("From", "from", period.firstDay)}
        {date("To", "to", period.lastDay)}
        <TextFilter label="End user" value={period.user} onChange={(user) => set({ user })} />
      </search>
      <Loaded query={days}>
        {(totals) =>
          totals.length === 0 ? (
            <Empty icon={Coins} title="No model calls in this period">
              A call counts once its reply is committed.
            </Empty>
          ) : (
            <>
              <Overview period={period} totals={totals} />
              <Breakdown period={period} />
            </>
          )
        }
      </Loaded>
    </Page>
  );
}

function Overview({ period, totals }: { period: Period; totals: UsageTotal[] }) {
  const last = Date.parse(period.lastDay);
  const length = Math.min(CHARTED, (last - Date.parse(period.firstDay)) / DAY + 1);
  const days = Array.from({ length }, (_, index) => dayOf(last - (length - 1 - index) * DAY));
  const daily = (of: (total: UsageTotal) => number) =>
    days.map((day) =>
      sum(
        totals.filter((total) => total.day === day),
        of,
      ),
    );
  return (
    <>
      <Figures>
        <Figure name="Model calls">{count(sum(totals, ({ calls }) => Number(calls)))}</Figure>
        <Figure name="Input tokens" note={`${count(sum(totals, cached))} cached`}>
          {count(sum(totals, input))}
        </Figure>
        <Figure name="Output tokens">{count(sum(totals, output))}</Figure>
        <Figure name="Cost" note={!totals.some(price) && "No price is set"}>
          {cost(sum(totals, price))}
        </Figure>
      </Figures>
      <div className="charts">
        <Chart
          title="Tokens per day"
          kind="bars"
          labels={days}
          format={compact}
          series={[
            { name: "input", colour: "info", values: daily(input) },
            { name: "output", colour: "warn", values: daily(output) },
          ]}
        />
        {totals.some(price) && (
          <Chart
            title="Cost per day"
            kind="bars"
            labels={days}
            format={cost}
            series={[{ name: "cost", colour: "accent", values: daily(price) }]}
          />
        )}
      </div>
    </>
  );
}
