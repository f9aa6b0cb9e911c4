import { Code } from "@connectrpc/connect";
import { QueryClientProvider } from "@tanstack/react-query";
import { useLayoutEffect, useRef, useState } from "react";
import { Redirect, Route, Router, Switch, useLocation } from "wouter";

import { hasCode } from "../api/errors";
import { cache } from "../api/queries";
import { ChatPage } from "../chat/ChatPage";
import { routes } from "../pages";
import { Boundary } from "../ui/Boundary";
import { Page } from "../ui/Page";
import { Empty, Failure, Loading } from "../ui/states";
import { useCaller } from "./caller";
import { Navigation } from "./Navigation";
import { SignIn } from "./SignIn";

export function App() {
  return (
    <QueryClientProvider client={cache}>
      <Router base="/console">
        <Gate />
      </Router>
    </QueryClientProvider>
  );
}

function Gate() {
  const caller = useCaller();
  // A query without data forgets its error while it loads again, which would empty the form when the tab is focused.
  const [refused, setRefused] = useState(false);
  if (!refused && hasCode(caller.error, Code.Unauthenticated, Code.PermissionDenied)) setRefused(true);
  if (refused) return <SignIn />;
  if (caller.data) return <Shell />;
  return caller.error ? <Failure error={caller.error} retry={caller.refetch} /> : <Loading />;
}

function Shell() {
  const [location] = useLocation();
  const main = useRef<HTMLElement>(null);
  useLayoutEffect(() => void main.current?.scrollTo(0, 0), [location]);
  return (
    <div className="shell">
      <a className="skip" href="#main">
        Skip to content
      </a>
      <Navigation />
      <main ref={main} id="main" tabIndex={-1}>
        <Boundary place={location}>
          <Switch>
            <Route path="/">
              <Redirect to="/chat" replace />
            </Route>
            <Route path="/chat/:thread?" component={ChatPage} />
            {routes.map(({ path, component }) => (
              <Route key={path} path={path} component={component} />
            ))}
            <Route>
              <Page title="Not found">
                <Empty title="The console has no such page">Choose one from the navigation.</Empty>
              </Page>
            </Route>
          </Switch>
        </Boundary>
      </main>
    </div>
  );
}
