import type { VNode } from "preact";
import { useEffect, useId, useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { ApiError, get, messageOf } from "../api/client";
import type { Verdict } from "../api/types";
import { printable } from "../base/format";
import { runKey, useLatest } from "../base/hooks";
import { useStore } from "../base/store";
import { place } from "../state/place";
import { periodOf } from "../state/scope";
import { Icon, IconButton } from "./icon";
import { Name } from "./name";
import { Completer, rank, slotAt, type Slot, type Suggestion } from "./completion";

const SUGGEST_DELAY_MS = 60;
/** Most filters are wrong while they are being typed, so a complaint waits for a pause. */
const COMPLAIN_DELAY_MS = 1200;
const EXCERPT_LENGTH = 36;
const FILTER_BYTES_MAX = 16384;

interface Fault {
  text: string;
  message: string;
  column?: number;
}

async function findFault(text: string): Promise<Fault | undefined> {
  if (new Blob([text]).size > FILTER_BYTES_MAX) {
    return { text, message: "The filter is past the limit of 16,384 bytes" };
  }
  try {
    const { valid, column, message = "" } = await get<Verdict>("filter", { q: text });
    return valid ? undefined : { text, column, message: messageOf(message) };
  } catch (error) {
    // With the server away it cannot be judged, and may as well be ready for when that is back.
    const isRefused = error instanceof ApiError && !error.isPassing;
    return isRefused ? { text, message: messageOf(error) } : undefined;
  }
}

function FaultNote({ fault, id }: { fault: Fault; id: string }): VNode {
  // The server counts characters, not UTF-16 units.
  const characters = Array.from(fault.text);
  const at = (fault.column ?? 0) - 1;
  const part = (from: number, to: number): string =>
    printable(characters.slice(Math.max(from, 0), to).join(""));
  return (
    <div class="filter-fault" id={id} role="alert">
      {at >= 0 && (
        <code>
          <bdi>{part(at - EXCERPT_LENGTH, at)}</bdi>
          <mark>{part(at, at + 1) || " "}</mark>
          <bdi>{part(at + 1, at + EXCERPT_LENGTH)}</bdi>
        </code>
      )}
      <p>{printable(fault.message, 400)}</p>
    </div>
  );
}

/** The suggestions for a slot. Until they come, those for what was typed before are sifted. */
function useSuggestions(text: string, caret: number | undefined): [Slot | undefined, Suggestion[]] {
  const { from, to } = useStore(place).settings;
  const completer = useMemo(() => new Completer(periodOf(from, to).range), [from, to]);
  const slot = useMemo(
    () => (caret === undefined ? undefined : slotAt(text, caret)),
    [text, caret],
  );
  const [found, setFound] = useState<{ slot: Slot; list: Suggestion[] }>();
  useEffect(() => {
    if (slot === undefined) {
      setFound(undefined);
      return;
    }
    let isWanted = true;
    const show = (list: Suggestion[]): void => (isWanted ? setFound({ slot, list }) : undefined);
    const ask = (): void => void completer.suggest(slot).then(show, () => show([]));
    const timer = setTimeout(ask, SUGGEST_DELAY_MS);
    return () => {
      isWanted = false;
      clearTimeout(timer);
    };
  }, [slot, completer]);
  const fits =
    slot !== undefined && found?.slot.start === slot.start && found.slot.field === slot.field;
  return [slot, fits ? rank(found.list, slot.typed) : []];
}

interface Props {
  label: string;
  value: string;
  /** Gets only valid filters. */
  onApply: (filter: string) => void;
  id?: string;
}

export function FilterBox({ label, value, onApply, id }: Props): VNode {
  const input = useRef<HTMLInputElement>(null);
  const ownId = useId();
  const [text, setText] = useState(value);
  /** Undefined while the list is closed. */
  const [caret, setCaret] = useState<number>();
  const [chosen, setChosen] = useState(-1);
  const [hasFocus, setFocus] = useState(false);
  const [fault, setFault] = useState<Fault>();
  const [slot, suggestions] = useSuggestions(text, caret);
  const latestText = useLatest(text);

  // A space at the end stays, for the next term.
  useLayoutEffect(() => setText((old) => (old.trim() === value ? old : value)), [value]);
  useEffect(() => {
    const check = (): void => void findFault(text).then((found) => found && setFault(found));
    const timer =
      text === "" ? undefined : setTimeout(check, text.trim() === value ? 0 : COMPLAIN_DELAY_MS);
    return () => clearTimeout(timer);
  }, [text, value]);
  useLayoutEffect(() => {
    document.getElementById(`${ownId}-${chosen}`)?.scrollIntoView({ block: "nearest" });
  }, [ownId, chosen]);

  const edit = (next: string, nextCaret: number | undefined): void => {
    setText(next);
    setCaret(nextCaret);
    setChosen(-1);
  };
  const apply = async (next: string): Promise<void> => {
    edit(next, undefined);
    const found = next.trim() === "" ? undefined : await findFault(next);
    setFault(found);
    if (found === undefined && (next === "" || latestText.current === next)) {
      onApply(next.trim());
    }
  };
  const accept = (suggestion: Suggestion | undefined): void => {
    if (slot === undefined || suggestion === undefined || input.current === null) {
      return;
    }
    const head = text.slice(0, slot.start) + suggestion.text;
    input.current.value = head + text.slice(slot.end).replace(/^ /, "");
    input.current.setSelectionRange(head.length, head.length);
    // A value ends a term, so its effect is shown at once.
    if (slot.field === undefined) {
      edit(input.current.value, head.length);
    } else {
      void apply(input.current.value);
    }
  };
  const open = (): void => edit(input.current?.value ?? "", input.current?.selectionStart ?? 0);
  const isOpen = suggestions.length > 0;
  const keys = {
    enter: () => (isOpen && chosen >= 0 ? accept(suggestions[chosen]) : void apply(text)),
    arrowdown: () => (isOpen ? setChosen((chosen + 1) % suggestions.length) : open()),
    arrowup: () => setChosen((chosen <= 0 ? suggestions.length : chosen) - 1),
    escape: () =>
      isOpen || text.trim() !== value
        ? edit(isOpen ? text : value, undefined)
        : input.current?.blur(),
    ...(isOpen &&
      (chosen >= 0 || slot?.typed !== "") && {
        tab: () => accept(suggestions[Math.max(chosen, 0)]),
      }),
  };
  const isInvalid = fault?.text === text && !isOpen;
  // A view tells of the filter that is in force, and the note would cover that.
  const shownFault = isInvalid && (hasFocus || text.trim() !== value) ? fault : undefined;
  return (
    <div class={`filter-box ${isInvalid ? "invalid" : ""}`}>
      <Icon name="filter" />
      <input
        id={id}
        ref={input}
        value={text}
        placeholder={'Filter, such as service=shop dur>5ms name=~"^GET "'}
        spellcheck={false}
        autocomplete="off"
        autocapitalize="off"
        role="combobox"
        aria-label={label}
        aria-autocomplete="list"
        aria-expanded={isOpen}
        aria-controls={`${ownId}-list`}
        aria-activedescendant={isOpen && chosen >= 0 ? `${ownId}-${chosen}` : undefined}
        aria-invalid={isInvalid}
        aria-describedby={shownFault && `${ownId}-fault`}
        onInput={open}
        onClick={open}
        onKeyUp={(event) =>
          caret !== undefined && /^(ArrowLeft|ArrowRight|Home|End)$/.test(event.key) && open()
        }
        onFocus={() => setFocus(true)}
        onBlur={() => {
          setFocus(false);
          setCaret(undefined);
        }}
        onKeyDown={(event) => !event.shiftKey && !event.isComposing && runKey(event, keys)}
      />
      {text.trim() !== value && (
        <button type="button" class="primary" onClick={() => void apply(text)}>
          Apply
        </button>
      )}
      {text !== "" && (
        <IconButton icon="close" label={`Clear: ${label}`} onClick={() => void apply("")} />
      )}
      <ul
        id={`${ownId}-list`}
        class="suggestions"
        role="listbox"
        tabIndex={-1}
        hidden={!isOpen}
        // The field keeps the focus.
        onMouseDown={(event) => event.preventDefault()}
      >
        {suggestions.map((suggestion, index) => (
          <li
            key={index}
            id={`${ownId}-${index}`}
            class="line"
            role="option"
            aria-selected={index === chosen}
            onClick={() => accept(suggestion)}
          >
            <Name text={suggestion.label} />
            <span class="muted end">{suggestion.note}</span>
          </li>
        ))}
      </ul>
      {shownFault && <FaultNote fault={shownFault} id={`${ownId}-fault`} />}
    </div>
  );
}
