import "./chart.css";

import { type KeyboardEvent, useState } from "react";

export interface Series {
  name: string;
  /** One of the colour tokens. */
  colour: "accent" | "bad" | "info" | "warn" | "muted";
  values: (number | undefined)[];
}

interface Props {
  title: string;
  /** Bars are stacked. */
  kind: "bars" | "lines";
  labels: string[];
  series: Series[];
  format: (value: number) => string;
}

/** The least of 2, 4, 6, 8 or 10 times a power of ten that holds `most`, so that half of it is round too. */
function ceiling(most: number): number {
  const power = 10 ** (most > 1 ? Math.ceil(Math.log10(most)) - 1 : Math.floor(Math.log10(most || 1)));
  return ([2, 4, 6, 8].find((factor) => factor * power >= most) ?? 10) * power;
}

/** Pointing at it, or the arrow keys, put one column's values in the legend. */
export function Chart({ title, kind, labels, series, format }: Props) {
  const [focus, setFocus] = useState<number>();
  const column = (index: number) => series.map(({ values }) => values[index] ?? 0);
  const heights = labels.map((_, index) =>
    kind === "bars" ? column(index).reduce((a, b) => a + b, 0) : Math.max(...column(index)),
  );
  const top = ceiling(Math.max(...heights));
  const x = (index: number) => `${((index + 0.5) / labels.length) * 100}%`;
  const y = (value: number) => `${100 - (value / top) * 100}%`;
  const move = (event: KeyboardEvent) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (step) setFocus(Math.max(0, Math.min(labels.length - 1, (focus ?? labels.length) + step)));
  };

  const bars = ({ values }: Series, layer: number) =>
    values.map((value, index) => {
      const below = column(index).reduce((sum, other, at) => (at < layer ? sum + other : sum), 0);
      const width = 70 / labels.length;
      return value ? (
        <rect
          key={index}
          x={x(index - 0.35)}
          y={y(below + value)}
          width={`${width}%`}
          height={`${(value / top) * 100}%`}
        />
      ) : null;
    });
  const line = ({ values }: Series) =>
    values.map((value, index) => {
      const before = values[index - 1];
      return (
        value !== undefined && (
          <g key={index}>
            {before !== undefined && <line x1={x(index - 1)} y1={y(before)} x2={x(index)} y2={y(value)} />}
            <circle cx={x(index)} cy={y(value)} r={2.5} />
          </g>
        )
      );
    });

  return (
    <figure className="card chart" aria-label={title}>
      <figcaption>
        <h3>{title}</h3>
        <div className="row small muted" aria-live="polite">
          {series.map(({ name, colour, values }) => {
            const value = focus === undefined ? undefined : values[focus];
            return (
              <span key={name}>
                <i style={{ background: `var(--${colour})` }} /> {name}{" "}
                {value !== undefined && <strong>{format(value)}</strong>}
              </span>
            );
          })}
          {focus !== undefined && <span>{labels[focus]}</span>}
        </div>
      </figcaption>
      <div className="chart-y" aria-hidden>
        {[top, top / 2].map((value) => (
          <span key={value}>{heights.some(Boolean) && format(value)}</span>
        ))}
        <span>0</span>
      </div>
      <svg
        role="img"
        aria-label={`${title}. The arrow keys read its values.`}
        tabIndex={0}
        onKeyDown={move}
        onBlur={() => setFocus(undefined)}
        onPointerLeave={() => setFocus(undefined)}
      >
        {["0%", "50%", "100%"].map((level) => (
          <line key={level} className="chart-rule" x2="100%" y1={level} y2={level} />
        ))}
        {series.map((each, layer) => (
          <g key={each.name} className="chart-series" style={{ color: `var(--${each.colour})` }}>
            {kind === "bars" ? bars(each, layer) : line(each)}
          </g>
        ))}
        {labels.map((_, index) => (
          <rect
            key={index}
            className="chart-column"
            data-focus={index === focus}
            x={x(index - 0.5)}
            width={`${100 / labels.length}%`}
            height="100%"
            onPointerEnter={() => setFocus(index)}
          />
        ))}
      </svg>
      <div className="chart-x" aria-hidden>
        <span>{labels[0]}</span>
        <span>{labels.length > 1 && labels.at(-1)}</span>
      </div>
    </figure>
  );
}
