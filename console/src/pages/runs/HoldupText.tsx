import type { Holdup } from "../../gen/longrun/v1/run_pb";
import { sentence } from "../../ui/format";
import { RunLink } from "../common/links";

const TIME = /\d{4}-\d\d-\d\dT[\d:.]+Z/g;
const RUN = /(?<=run |children: |[\da-f]{12}, )([\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12})/;

/** The server's reason as a sentence, with its times in the reader's zone and its runs as links. */
export function HoldupText({ holdup }: { holdup: Holdup }) {
  return sentence(holdup.detail)
    .replace(TIME, (time) => new Date(time).toLocaleString())
    .split(RUN)
    .map((part, index) => (index % 2 ? <RunLink key={index} id={part} /> : part));
}
