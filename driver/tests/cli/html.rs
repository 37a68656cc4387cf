//! `--html`. `scripts/browse` uses the same pages in a browser.

use serde_json::Value;

use crate::support::{AWKWARD_FILE, AWKWARD_NAME, Scratch};

/// Prints each element of a page as JSON: its `tag`, its `text`, its attributes, and the id of the `line` that it is on.
const PARSER: &str = r#"
import html.parser, json, sys
class Page(html.parser.HTMLParser):
    elements, open = [], []
    def handle_starttag(self, tag, attributes):
        around = [element["id"] for element in self.open if "id" in element]
        self.elements.append(dict(attributes, tag=tag, text="", line=around[-1] if around else ""))
        self.open += self.elements[-1:] if tag not in ("meta", "input") else []
    def handle_endtag(self, tag):
        assert self.open.pop()["tag"] == tag, (tag, self.getpos())
    def handle_data(self, text):
        for element in self.open[-2:]:
            element["text"] += text
Page().feed(open(sys.argv[1], encoding="utf-8").read())
assert not Page.open
json.dump(Page.elements, sys.stdout)
"#;

struct Page(Vec<Value>);

fn text<'a>(element: &'a Value, key: &str) -> &'a str {
    element[key].as_str().unwrap_or_default()
}

impl Page {
    /// Every page must be well formed, refer to nothing outside, and have each place that it links to.
    fn read(scratch: &Scratch, name: &str) -> Self {
        let parsed = scratch.run("python3", ["-c", PARSER, name], b"");
        let page = Self(serde_json::from_str(&parsed.succeeds().stdout).unwrap());
        for element in &page.0 {
            assert!(element["src"].is_null() && element["onerror"].is_null(), "{element}");
            if let Some(link) = element["href"].as_str() {
                assert!(page.0.iter().any(|target| format!("#{}", text(target, "id")) == link), "{link}");
            }
        }
        assert_eq!(page.texts("script").len(), 1);
        page
    }

    fn of(scratch: &Scratch, command: &str) -> Self {
        scratch.kerf(&command.replacen(' ', " --html page.html ", 1)).succeeds();
        Self::read(scratch, "page.html")
    }

    fn texts(&self, tag: &str) -> Vec<&str> {
        self.0.iter().filter(|element| element["tag"] == tag).map(|element| text(element, "text")).collect()
    }

    #[track_caller]
    fn shows(&self, tag: &str, part: &str) -> &Self {
        assert!(
            self.texts(tag).iter().any(|text| text.contains(part)),
            "no {part:?} in {:?}",
            self.texts(tag)
        );
        self
    }

    /// Asserts that the line with this code has a mark whose label starts so.
    #[track_caller]
    fn marks(&self, code: &str, label: &str) -> &Self {
        let lines =
            self.0.iter().filter(|element| element["tag"] == "code" && text(element, "text").contains(code));
        let lines: Vec<_> = lines.map(|element| &element["line"]).collect();
        let chips =
            self.0.iter().filter(|it| text(it, "class").starts_with("chip") && lines.contains(&&it["line"]));
        let labels: Vec<_> = chips.map(|chip| text(chip, "text")).collect();
        assert!(labels.iter().any(|found| found.starts_with(label)), "{code:?} has {labels:?}");
        self
    }
}

#[test]
fn each_pass_marks_its_lines() {
    let scratch = Scratch::with(&["modsched/small.c", "cc/total.c"]);
    Page::of(&scratch, "cc -O1 -passes=reduce,idem -c total.c")
        .marks("sum += terms[i]", "Rewritten: exact")
        .marks("numbers[i] *= 2", "Cut ");
    let page = Page::of(&scratch, "analyze schedule small.c --machine vliw2");
    page.marks("for (", "Scheduled: II 5").shows("div", "memory store:10 [1]").shows("text", "cluster 1");
    page.shows("div", "store in cycle 3, stage 1");
}

#[test]
fn a_run_has_stages_timelines_and_graphs_and_changes_no_other_output() {
    let scratch = Scratch::new();
    let source = crate::support::repository("testdata/pipelines/options.c");
    let command =
        format!("sim -passes=dswp {} --set cores=3 -pass-remarks-output=r.yaml -- 40", source.display());
    let plain = scratch.kerf(&command);
    let remarks = scratch.read("r.yaml");
    let shown = scratch.kerf(&command.replace("sim ", "sim --html page.html "));
    assert_eq!(
        (&shown.succeeds().stdout, &shown.stderr, scratch.read("r.yaml")),
        (&plain.stdout, &plain.stderr, remarks)
    );
    let page = Page::read(&scratch, "page.html");
    page.marks("path < paths", "Pipelined: 3 stages").marks("draws[i] = next", "stage 0");
    page.marks("price *= exp", "stage 1").marks("total += fmax", "stage 2");
    page.shows("title", "stage 1 of ").shows("span", "core 2").shows("text", "stage 1, replicated");
    page.shows("small", "dependences").shows("dt", "library cycles").shows("button", "waiting cycles");
}

#[test]
fn names_and_source_stay_text() {
    let scratch = Scratch::with_awkward_source();
    let words = ["sim", AWKWARD_FILE, "--machine=vliw2", "-passes=modsched", "--html=page.html", "--", "<u>"];
    scratch.run(crate::support::KERF, words, b"").succeeds();
    let page = Page::read(&scratch, "page.html");
    page.shows("h1", AWKWARD_FILE)
        .shows("td", AWKWARD_NAME)
        .shows("small", AWKWARD_NAME)
        .shows("code", "<u>");
    page.shows("text", AWKWARD_FILE).shows("pre", AWKWARD_FILE);
    for line in scratch.read(AWKWARD_FILE).lines() {
        assert!([page.texts("p"), page.texts("code")].concat().contains(&line), "{line}");
    }
    assert!(page.texts("u").is_empty() && page.texts("i").iter().all(|tick| !tick.contains('.')));
    assert!(!scratch.read("page.html").contains(['\x1b', '\x01']));
}

#[test]
fn names_stay_text_in_pictures_plots_and_tables() {
    let scratch = Scratch::with_awkward_source();
    let xml_text = "python3 -c 'import sys, xml.etree.ElementTree as x; print(*x.parse(sys.stdin).getroot().itertext())'";
    for view in ["deps", "pipeline", "schedule"] {
        let drawn = scratch.shell(&format!(
            "set -o pipefail; kerf analyze {view} ./*.c --format dot | dot -Tsvg | {xml_text}"
        ));
        drawn.succeeds().prints(AWKWARD_NAME).prints(AWKWARD_FILE);
    }
    let program = AWKWARD_FILE.trim_end_matches(".c");
    scratch
        .shell("kerf sweep *.c --machine mcu --vary latency.load=2,3 -j1 -o out --html page.html")
        .succeeds();
    Page::read(&scratch, "page.html")
        .shows("text", program)
        .shows("td", program)
        .shows("text", "latency.load");
    scratch.shell(&format!("{xml_text} < out/cycles.svg")).succeeds().prints(program);
    let first_cell = "python3 -c 'import csv; print(list(csv.reader(open(\"out/runs.csv\")))[1][0])'";
    assert_eq!(scratch.shell(first_cell).succeeds().stdout, format!("'{program}\n"));
}

#[test]
fn sources_are_found_where_they_were_compiled_and_may_be_gone() {
    let scratch = Scratch::with(&["cc/total.c"]);
    let build = "mkdir 'a b' && { printf '\\xef\\xbb\\xbf'; sed 's/$/\\r/' total.c; } > 'a b/total.c' && echo wrong > total.c && \
                 cd 'a b' && clang-22 -O1 -gline-tables-only -S -emit-llvm total.c -o ../in.ll";
    scratch.shell(build).succeeds();
    let opt = "opt in.ll -passes=idem -disable-output";
    let page = Page::of(&scratch, opt);
    page.marks("numbers[i] *= 2", "Cut ").shows("small", "dependences");
    assert!(
        page.texts("p").contains(&"    return sum;")
            && page.texts("p").iter().any(|line| line.starts_with("/* A sum"))
    );
    let first = scratch.read("page.html");
    scratch.kerf(&format!("{opt} --html again.html")).succeeds();
    assert_eq!(scratch.read("again.html"), first);

    scratch.shell("rm -r 'a b' total.c").succeeds();
    Page::of(&scratch, opt).shows("small", "the source was not found").marks("twice", "Cut ");
    Page::of(&scratch, &format!("{opt} -strip-debug"))
        .shows("summary", "Remarks with no location")
        .marks("twice", "Cuts");
    let without_dot = scratch.shell(&format!("PATH=${{0%/*}} kerf {opt} --html page.html"));
    without_dot.succeeds().says("install Graphviz");
    Page::read(&scratch, "page.html").shows("pre", "carried by loop");
}

#[test]
fn comparisons_builds_and_failures_have_pages() {
    let scratch = Scratch::with(&["cc/main.c", "cc/total.c", "threads/stuck.c"]);
    let page = Page::of(&scratch, "compare main.c total.c --machine mcu -passes=idem -passes=idem<paper>");
    page.shows("td", "idem<paper>").shows("p", "same behaviour").shows("small", "idem, idem<paper>");
    scratch.shell("mkdir build; cd build; kerf cc -passes=reduce ../main.c ../total.c").succeeds();
    Page::of(&scratch, "analyze audit build/a.out").marks("sum += terms[i]", "Rewritten");
    scratch.kerf("sim stuck.c --html page.html -- locks").exits(125);
    Page::read(&scratch, "page.html").shows("pre", "deadlock").shows("title", "waits for a mutex");
    scratch.kerf("sim total.c --html total.c").exits(125).says("will not replace");
    scratch.kerf("analyze cfg total.c --html same --report same").exits(2).says("two outputs");
}
