//! The commands on classdef objects. The Python tests read the archives that `export` makes of them.

use super::Folder;
use crate::support::assert_says;

#[test]
fn info_lists_what_objects_hold() {
    let folder = Folder::with(&["objects/v7.mat", "objects/hostile.mat"]);
    let rows =
        ["T table 4x8", "T.when datetime in Europe/London 4x1", "net.Layers(2).Weights single 6x5"];
    assert_says(folder.run(0, "info v7.mat").squeezed(), &rows);
    let listing = folder.run(0, "info hostile.mat --json --depth 1").json();
    let kind = |index: usize| &listing["variables"][index]["kind"];
    assert_eq!((kind(1), kind(2)), (&"string".into(), &"opaque".into()));
    assert_says(&listing["variables"][2]["fault"], &["object 1000000"]);
}

#[test]
fn check_names_damaged_objects() {
    let folder = Folder::with(&["objects/v73.mat", "objects/hostile.mat"]);
    assert_says(folder.run(0, "check v73.mat").out, &["no faults"]);
    assert_says(folder.run(1, "check hostile.mat").out, &["\"ragged\"", "\"wild_code\""]);
}

#[test]
fn load_verifies_objects_and_show_draws_their_arrays() {
    let folder = Folder::with(&["objects/v73.mat"]);
    assert_says(
        folder.run(0, "load v73.mat --to host --verify").squeezed(),
        &["T.name string 4x1"],
    );
    let drawn = folder.run(0, "show v73.mat --var learnable -o a.png");
    assert_says(drawn.out, &["learnable.data: 40x30, values from 12.0"]);
    assert_says(folder.run(1, "show v73.mat --var T -o a.png").err, &["columns: speed, name"]);
}

#[test]
fn a_table_becomes_csv_without_formulas() {
    let folder = Folder::with(&["objects/v7.mat"]);
    assert_says(folder.run(0, "export v7.mat --var T -o T.csv").err, &["3 cells", "formula"]);
    let expected = "Row,speed,name,kind,when,lap,xy_1,xy_2,note,code
w,1.5,ann,high,2024-03-30T12:00:00Z,1.5,1,5,first,ab
x,-2,,,2024-03-31T12:00:00Z,,2,6,,cd
y,3,'=1+1,low,,-0.0005,3,7,7,ef
'@z,NaN,\"a,\"\"b\"\"\",high,2024-03-30T12:00:00.00025Z,0,4,8,'-x,gh
";
    assert_eq!(String::from_utf8(folder.read("T.csv")).unwrap(), expected);
}

#[test]
fn what_csv_cannot_hold_is_refused_and_leaves_no_file() {
    let folder = Folder::with(&["objects/v7.mat"]);
    assert_says(folder.run(1, "export v7.mat -o a.csv").err, &["--var: T, nested"]);
    assert_says(folder.run(1, "export v7.mat --var plain -o a.csv").err, &["not a table"]);
    assert_says(folder.run(1, "export v7.mat --var nested -o a.csv").err, &["\"wait\"", ".npz"]);
    assert_says(folder.run(1, "export v7.mat --var T -o a.mat").err, &["\"T\"", "cannot be saved"]);
    assert_eq!(folder.names(), ["v7.mat"]);
}

#[test]
fn safetensors_says_what_its_integers_stand_for() {
    let folder = Folder::with(&["objects/v7.mat"]);
    folder.run(0, "export v7.mat --var T -o T.safetensors");
    let header = String::from_utf8_lossy(&folder.read("T.safetensors")).into_owned();
    assert_says(header, &[r#""T.name/units":"string""#, r#""T.lap":"timedelta64[us]""#]);
}
