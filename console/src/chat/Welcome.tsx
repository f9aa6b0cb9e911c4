import { Bot } from "lucide-react";

import { Empty, Loaded } from "../ui/states";
import type { Choices } from "./setup";

export function Welcome({ listing, agent }: Choices) {
  return (
    <div className="welcome">
      <Loaded query={listing}>
        {() =>
          agent ? (
            <Empty icon={Bot} title={`Chat with ${agent.name}`}>
              {agent.description || "Its work goes on if you close this page."}
            </Empty>
          ) : (
            <Empty icon={Bot} title="There are no agents yet">
              Store one with <code>longrun agents apply FILE</code>.
            </Empty>
          )
        }
      </Loaded>
    </div>
  );
}
