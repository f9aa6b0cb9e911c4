import { Component, type ReactNode } from "react";

import { Failure } from "./states";

interface Props {
  /** Going to another place clears the error. */
  place: string;
  fallback?: ReactNode;
  children: ReactNode;
}

/** Keeps what fails to render from taking the whole console with it. */
export class Boundary extends Component<Props, { error?: unknown }> {
  state: { error?: unknown } = {};

  static getDerivedStateFromError(error: unknown) {
    return { error };
  }

  componentDidUpdate({ place }: Props) {
    if (this.state.error && place !== this.props.place) this.setState({ error: undefined });
  }

  render() {
    if (!this.state.error) return this.props.children;
    return this.props.fallback ?? <Failure error={this.state.error} retry={() => location.reload()} />;
  }
}
