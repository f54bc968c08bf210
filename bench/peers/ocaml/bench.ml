(* The heap workloads of docs/workloads.md in OCaml. Usage: bench trees|window|cache [N] *)

let now = Unix.gettimeofday

(* The longest run of 100 steps. *)
type laps = { mutable last : float; mutable longest : float }

let step laps i =
  if i mod 100 = 99 then begin
    let time = now () in
    laps.longest <- Float.max laps.longest (time -. laps.last);
    laps.last <- time
  end

let state = ref 2463534242

let rand () =
  let x = !state in
  let x = (x lxor (x lsl 13)) land 0xffffffff in
  let x = x lxor (x lsr 17) in
  state := (x lxor (x lsl 5)) land 0xffffffff;
  !state

type tree = Empty | Node of tree * tree

(* The opaque child makes each leaf an allocation, where the compiler would share one constant. *)
let rec build depth =
  if depth = 0 then Node (Sys.opaque_identity Empty, Empty)
  else Node (build (depth - 1), build (depth - 1))

let rec count = function
  | Empty -> 0
  | Node (Empty, _) -> 1
  | Node (left, right) -> 1 + count left + count right

let trees n _ =
  let check = ref (count (build (n + 1))) in
  let kept = build n in
  for half = 2 to n / 2 do
    let depth = 2 * half in
    for _ = 1 to 1 lsl (n - depth + 4) do check := !check + count (build depth) done
  done;
  !check + count kept

let window n laps =
  let slots = Array.make n Bytes.empty in
  laps.last <- now ();
  for i = 0 to (10 * n) - 1 do
    slots.(i mod n) <- Bytes.make 1024 (Char.unsafe_chr (i land 255));
    step laps i
  done;
  Array.fold_left (fun sum bytes -> sum + Bytes.get_uint8 bytes 0) 0 slots

type chain = End | Cell of chain * Bytes.t

let rec extend head cells =
  if cells = 0 then head
  else
    let r = rand () in
    extend (Cell (head, Bytes.make (16 + (r mod 113)) (Char.unsafe_chr ((r lsr 8) land 255)))) (cells - 1)

let chain () = extend End (1 + (rand () mod 4))

let rec walk sum = function
  | End -> sum
  | Cell (next, bytes) -> walk (sum + Bytes.length bytes + Bytes.get_uint8 bytes 0) next

let cache n laps =
  let slots = Array.make n End and check = ref 0 in
  laps.last <- now ();
  for k = 0 to n - 1 do
    slots.(k) <- chain ();
    step laps k
  done;
  for i = 0 to (10 * n) - 1 do
    let k = rand () mod n in
    if rand () land 1 = 1 then slots.(k) <- chain () else check := walk !check slots.(k);
    step laps i
  done;
  !check

let workloads = [ ("trees", (trees, 20)); ("window", (window, 200_000)); ("cache", (cache, 1_000_000)) ]

let run name n =
  let work, default = List.assoc name workloads in
  let n = Option.value n ~default and start = now () in
  let laps = { last = start; longest = 0. } in
  let check = work n laps in
  Printf.printf {|{"workload":"%s","n":%d,"check":%d,"seconds":%.6f|} name n check (now () -. start);
  if name <> "trees" then Printf.printf {|,"max_ms":%.3f|} (laps.longest *. 1000.);
  print_endline "}"

let () =
  match Array.to_list Sys.argv with
  | [ _; name ] when List.mem_assoc name workloads -> run name None
  | [ _; name; n ] when List.mem_assoc name workloads -> run name (Some (int_of_string n))
  | _ ->
      prerr_endline "usage: bench trees|window|cache [N]";
      exit 2
